# What every Yoke target is built with, and the functions that declare them.

find_program(YOKE_CCACHE ccache)
if(YOKE_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base folder, clones in different places share their objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${YOKE_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

add_library(yoke_headers INTERFACE)
configure_file(cmake/config.hpp.in include/yoke/config.hpp @ONLY)
target_include_directories(yoke_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_compile_features(yoke_headers INTERFACE cxx_std_20)
target_compile_options(yoke_headers INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-relaxed-constexpr>)
target_link_libraries(yoke_headers INTERFACE Threads::Threads $<$<BOOL:${YOKE_WITH_CUDA}>:CUDA::cudart>)

add_library(yoke_options INTERFACE)
target_compile_options(yoke_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -Wno-psabi>
  # Loops with comparisons or calls to exp do not vectorise without these.
  $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno -fno-trapping-math -fopenmp-simd>
  $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  target_compile_options(yoke_options INTERFACE -O3) # a project that fetches Yoke often names no build type
endif()
target_link_libraries(yoke_options INTERFACE fmt::fmt nlohmann_json::nlohmann_json)

# yoke_sources(VARIABLE GLOB...): the .cpp files, and the .cu files too in a CUDA build.
function(yoke_sources variable)
  list(TRANSFORM ARGN APPEND .cpp OUTPUT_VARIABLE patterns)
  if(YOKE_WITH_CUDA)
    list(TRANSFORM ARGN APPEND .cu OUTPUT_VARIABLE cuda_patterns)
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns} ${cuda_patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# yoke_join_sources(TARGET...): compiles the .cpp files of each folder as one, since most of a file's time goes to the
# headers and templates that its neighbours use too.
function(yoke_join_sources)
  foreach(target IN LISTS ARGN)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "[.]cpp$")
    foreach(source IN LISTS sources)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
  endforeach()
endfunction()

# yoke_add_folder(NAME [USES targets...] [CUDA_USES targets...] [WITHOUT files...]): one folder of the library.
function(yoke_add_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 folder "" "" "USES;CUDA_USES;WITHOUT")
  yoke_sources(sources ${name}/*)
  list(TRANSFORM folder_WITHOUT PREPEND ${PROJECT_SOURCE_DIR}/${name}/)
  list(REMOVE_ITEM sources ${folder_WITHOUT})
  add_library(yoke_${name} OBJECT ${sources})
  set_target_properties(yoke_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(yoke_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
  target_link_libraries(yoke_${name} PUBLIC yoke_headers yoke_options ${folder_USES})
  if(YOKE_WITH_CUDA)
    target_link_libraries(yoke_${name} PUBLIC ${folder_CUDA_USES})
  endif()
  target_link_libraries(yoke PRIVATE yoke_${name})
endfunction()

# yoke_add_program(NAME GLOB...): a program in bin/.
function(yoke_add_program name)
  yoke_sources(sources ${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE yoke::yoke yoke_options)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# yoke_add_programs(FOLDER [PREFIX]): a program for each NAME.cpp in the folder, with NAME.cu if there is one.
function(yoke_add_programs folder)
  file(GLOB mains CONFIGURE_DEPENDS ${folder}/*.cpp)
  foreach(main IN LISTS mains)
    get_filename_component(name ${main} NAME_WE)
    yoke_add_program(${ARGN}${name} ${folder}/${name})
    list(APPEND programs ${ARGN}${name})
  endforeach()
  add_custom_target(${folder} DEPENDS ${programs})
endfunction()
