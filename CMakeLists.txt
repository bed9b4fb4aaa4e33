cmake_minimum_required(VERSION 3.22)
project(yoke VERSION 0.2.0 LANGUAGES CXX)

set(YOKE_CUDA AUTO CACHE STRING "Build the CUDA bodies: AUTO, ON or OFF")
set(YOKE_MPI AUTO CACHE STRING "Build the module for several ranks: AUTO, ON or OFF")
set(YOKE_GPUS AUTO CACHE STRING "The GPUs to make machine code for: LOCAL, ALL, or AUTO, which is ALL if there is no GPU")
set(YOKE_STARPU "$ENV{YOKE_STARPU}" CACHE PATH "The prefix of a StarPU to use in place of Yoke's own")
set(YOKE_SIMGRID_STARPU "" CACHE PATH "The prefix of a static StarPU for SimGrid, without which there is no simulator")
option(YOKE_BUILD_EXTRAS "Build the examples, benchmarks and tests" ${PROJECT_IS_TOP_LEVEL})
option(YOKE_PYTHON "Build the Python package" OFF)
option(YOKE_UNITY_BUILD "Compile the files of each folder as one, which makes the first build quicker" ON)
string(TOUPPER ${YOKE_CUDA} YOKE_CUDA)
string(TOUPPER ${YOKE_MPI} YOKE_MPI)

include(cmake/dependencies.cmake)
include(cmake/starpu.cmake)
include(cmake/cuda.cmake)
include(cmake/targets.cmake)

# One shared library holds every folder, so that all programs share its kernels and their performance models.
add_library(yoke SHARED)
add_library(yoke::yoke ALIAS yoke)
target_link_libraries(yoke PUBLIC yoke_headers)
target_link_options(yoke PRIVATE LINKER:--build-id LINKER:--no-undefined)
set_target_properties(yoke PROPERTIES LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  SOVERSION ${PROJECT_VERSION}) # releases keep sources working, not binaries

yoke_add_folder(runtime USES PkgConfig::starpu PkgConfig::hwloc OpenMP::OpenMP_CXX yoke_isal ${CMAKE_DL_LIBS}
  CUDA_USES CUDA::cublas yoke_cudnn WITHOUT mpi/module.cpp simulation/module.cpp simulation/platform.cpp)
yoke_add_folder(codelets USES yoke_onednn yoke_blas CUDA_USES CUDA::cublas CUDA::cublasLt yoke_cudnn ${CMAKE_DL_LIBS})
yoke_add_folder(graph)
yoke_add_folder(layers)
yoke_add_folder(schedulers USES PkgConfig::starpu)
yoke_add_folder(training)
yoke_add_folder(experiments)
yoke_add_folder(data
  USES JPEG::JPEG LibArchive::LibArchive LibLZMA::LibLZMA OpenMP::OpenMP_CXX PNG::PNG PkgConfig::leptonica
       PkgConfig::utf8proc yoke_fast_float yoke_isal)
if(YOKE_UNITY_BUILD) # but not of the codelets, so that how a kernel is inlined does not depend on its neighbours
  yoke_join_sources(yoke_runtime yoke_graph yoke_layers yoke_schedulers yoke_training yoke_experiments yoke_data)
endif()
include(cmake/mpi.cmake)

yoke_add_program(yoke_command cli/*)
target_link_libraries(yoke_command PRIVATE CLI11::CLI11)
set_target_properties(yoke_command PROPERTIES OUTPUT_NAME yoke)
# It only parses and prints, and CLI11 takes several times as long to compile with optimisation.
target_compile_options(yoke_command PRIVATE -O0)
include(cmake/simulator.cmake)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
if(YOKE_PYTHON)
  include(cmake/python.cmake)
endif()
if(YOKE_BUILD_EXTRAS)
  enable_testing()
  yoke_add_programs(examples)
  foreach(plugin IN ITEMS example_plugin heft)
    add_library(${plugin} MODULE examples/plugins/${plugin}.cpp)
    target_link_libraries(${plugin} PRIVATE yoke::yoke yoke_options)
    set_target_properties(${plugin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  endforeach()
  yoke_add_programs(bench bench_)
  add_subdirectory(tests)
endif()
