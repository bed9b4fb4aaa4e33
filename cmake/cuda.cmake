# Sets YOKE_WITH_CUDA. CUDA needs a toolkit, cuDNN and a StarPU that was built with CUDA.
set(YOKE_WITH_CUDA OFF)
if(NOT YOKE_CUDA STREQUAL "OFF")
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    set(missing "no CUDA toolkit was found")
  else()
    find_file(starpu_config starpu_config.h HINTS ${starpu_INCLUDE_DIRS} REQUIRED NO_CACHE)
    file(STRINGS ${starpu_config} starpu_has_cuda REGEX "^#define STARPU_USE_CUDA ")
    get_filename_component(cuda_home ${CMAKE_CUDA_COMPILER}/../.. ABSOLUTE)
    find_path(yoke_cudnn_INCLUDE_DIR cudnn.h HINTS ${cuda_home} PATH_SUFFIXES include)
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/lib/check-cuda ${CMAKE_CUDA_COMPILER} ${yoke_cudnn_INCLUDE_DIR}
      OUTPUT_VARIABLE missing OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT starpu_has_cuda)
      set(missing "the StarPU in ${starpu_PREFIX} was built without CUDA")
    endif()
  endif()

  if(NOT missing)
    set(YOKE_WITH_CUDA ON)
  elseif(YOKE_CUDA STREQUAL "AUTO")
    message(STATUS "Building for the CPU only: ${missing}")
  else()
    message(FATAL_ERROR "YOKE_CUDA is ${YOKE_CUDA}, but ${missing}")
  endif()
endif()

if(YOKE_WITH_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/lib/cuda-architectures ${CMAKE_CUDA_COMPILER} ${YOKE_GPUS}
      OUTPUT_VARIABLE architectures OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPU architectures")
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared) # StarPU uses the shared one, and a process must have only one
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  yoke_import(yoke_cudnn cudnn.h cudnn HINTS ${cuda_home} PATH_SUFFIXES include lib64 lib)

  execute_process(COMMAND bash -euc "source common.sh; source cudnn_frontend.sh; provide_cudnn_frontend"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/scripts/lib
    OUTPUT_VARIABLE frontend OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set_property(TARGET yoke_cudnn APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${frontend})
  # They have no kernels, and nvcc or full optimisation would take minutes over cudnn-frontend.
  set_source_files_properties(codelets/attention/attention_cudnn.cu codelets/conv/conv2d_cudnn.cu
    PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-O0;-ffunction-sections;-fvisibility-inlines-hidden")
endif()
