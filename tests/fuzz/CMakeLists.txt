# The parsers again, with libFuzzer's coverage, AddressSanitizer and UBSan. The rest comes from the built library.
cmake_minimum_required(VERSION 3.22)
project(yoke_fuzz LANGUAGES CXX)
set(root ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/dependencies.cmake)

file(GLOB_RECURSE parsers ${root}/data/*.cpp ${root}/graph/*.cpp ${root}/layers/*.cpp)
foreach(name IN ITEMS runtime/array runtime/shape runtime/support/strict_json runtime/support/text
                      runtime/simulation/machine_file training/checkpoint training/model_spec training/run_options
                      training/safetensors experiments/sweep/sweep_file)
  list(APPEND parsers ${root}/${name}.cpp)
endforeach()

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_executable(fuzz fuzz.cpp json_mutator.cpp ${parsers})
target_include_directories(fuzz PRIVATE ${root}/include ${root}/build/include)
target_compile_features(fuzz PRIVATE cxx_std_20)
target_compile_definitions(fuzz PRIVATE _GLIBCXX_ASSERTIONS)
target_compile_options(fuzz PRIVATE ${sanitizers} -O1 -gline-tables-only -Wno-psabi -Wno-pass-failed)
target_link_options(fuzz PRIVATE ${sanitizers})
target_link_libraries(fuzz PRIVATE ${root}/build/lib/libyoke.so fmt::fmt nlohmann_json::nlohmann_json JPEG::JPEG
  LibArchive::LibArchive LibLZMA::LibLZMA OpenMP::OpenMP_CXX PNG::PNG PkgConfig::leptonica PkgConfig::utf8proc
  yoke_fast_float yoke_isal)
