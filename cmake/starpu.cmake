# Finds StarPU: the one that YOKE_STARPU or CMAKE_PREFIX_PATH names, or else Yoke's own, which set-up builds once. One
# that merely is installed is passed over, since it may lack CUDA or MPI, and lacks the patches in scripts/patches.

# yoke_find_starpu_in(VARIABLE PREFIX...): the first starpu-1.4.pc.
function(yoke_find_starpu_in variable)
  find_file(pkg_config_file starpu-1.4.pc PATHS ${ARGN} NO_DEFAULT_PATH NO_CACHE
    PATH_SUFFIXES lib/pkgconfig lib64/pkgconfig lib/${CMAKE_LIBRARY_ARCHITECTURE}/pkgconfig)
  set(${variable} ${pkg_config_file} PARENT_SCOPE)
endfunction()

if(YOKE_STARPU)
  yoke_find_starpu_in(starpu_package ${YOKE_STARPU})
  if(NOT starpu_package)
    message(FATAL_ERROR "YOKE_STARPU is ${YOKE_STARPU}, which holds no StarPU 1.4")
  endif()
else()
  yoke_find_starpu_in(starpu_package ${CMAKE_PREFIX_PATH})
endif()
if(NOT starpu_package)
  string(TOLOWER "${YOKE_CUDA}" cuda)
  string(TOLOWER "${YOKE_MPI}" mpi)
  execute_process(
    COMMAND env YOKE_CUDA=${cuda} YOKE_MPI=${mpi} ${PROJECT_SOURCE_DIR}/scripts/setup --no-install --starpu
    OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  yoke_find_starpu_in(starpu_package ${prefix})
endif()

cmake_path(GET starpu_package PARENT_PATH starpu_packages)
set(ENV{PKG_CONFIG_PATH} "${starpu_packages}:$ENV{PKG_CONFIG_PATH}")
pkg_check_modules(starpu REQUIRED IMPORTED_TARGET starpu-1.4>=1.4.10)
if(NOT EXISTS ${starpu_PREFIX}/ready)
  message(NOTICE "yoke: using the StarPU in ${starpu_PREFIX}. Without the patches in scripts/patches, "
    "it resets every GPU when it times the bus.")
endif()
