find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)

pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
pkg_check_modules(leptonica REQUIRED IMPORTED_TARGET lept)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

# yoke_import(TARGET HEADER LIBRARY [find options...]): for libraries without a usable CMake package.
function(yoke_import target header library)
  find_path(${target}_INCLUDE_DIR ${header} ${ARGN} REQUIRED)
  find_library(${target}_LIBRARY ${library} ${ARGN} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${${target}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${target}_INCLUDE_DIR})
endfunction()

# oneDNN's own package demands OpenCL's headers, which Yoke does not use.
yoke_import(yoke_onednn oneapi/dnnl/dnnl.hpp dnnl)
# The OpenMP build of OpenBLAS stays on the calling worker's core; the pthread build starts a pool of its own.
yoke_import(yoke_blas cblas.h openblas PATH_SUFFIXES openblas-openmp openblas)
yoke_import(yoke_isal isa-l/igzip_lib.h isal)
# Debian 12's fast_float is its headers alone.
find_path(yoke_fast_float_INCLUDE_DIR fast_float/fast_float.h REQUIRED)
add_library(yoke_fast_float INTERFACE IMPORTED)
target_include_directories(yoke_fast_float INTERFACE ${yoke_fast_float_INCLUDE_DIR})
