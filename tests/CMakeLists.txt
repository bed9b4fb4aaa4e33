find_package(GTest REQUIRED)
yoke_import(rapidcheck rapidcheck.h rapidcheck)

# Tests spend their time in the library, so their own code is built for compile time.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

yoke_sources(support_sources support/*)
add_library(test_support OBJECT ${support_sources})
target_link_libraries(test_support PUBLIC yoke::yoke yoke_options GTest::gmock)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE YOKE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# yoke_add_tests(FOLDER [libraries...]): the program FOLDER_tests.
function(yoke_add_tests folder)
  yoke_add_program(${folder}_tests ${folder}/*)
  target_link_libraries(${folder}_tests PRIVATE test_support ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 900 RUN_SERIAL ON)
endfunction()

yoke_add_tests(runtime)
yoke_add_tests(codelets)
yoke_add_tests(layers)
yoke_add_tests(schedulers PkgConfig::starpu rapidcheck)
add_dependencies(schedulers_tests bench_empty_runtime)
yoke_add_tests(training)
yoke_add_tests(experiments PkgConfig::starpu)
add_library(stand_in_nvml MODULE stand_in_nvml.cpp)
set_target_properties(stand_in_nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(experiments_tests yoke_command stand_in_nvml)
yoke_add_tests(examples)
yoke_add_tests(data JPEG::JPEG LibArchive::LibArchive LibLZMA::LibLZMA PNG::PNG ZLIB::ZLIB)
yoke_add_tests(cli)
add_dependencies(cli_tests yoke_command predict)
