# Builds libyoke_simulator.so beside the library, which opens it only to simulate. It holds a second StarPU, built for
# SimGrid, whose symbols are hidden so that the two never meet.
if(NOT YOKE_SIMGRID_STARPU)
  file(REMOVE ${PROJECT_BINARY_DIR}/lib/libyoke_simulator.so) # an earlier build's would still be opened
  return()
endif()
find_library(simgrid_starpu libstarpu-1.4.a PATHS ${YOKE_SIMGRID_STARPU}/lib NO_DEFAULT_PATH NO_CACHE REQUIRED)
pkg_check_modules(simgrid REQUIRED IMPORTED_TARGET simgrid)

add_library(yoke_simulator MODULE
  runtime/simulation/module.cpp runtime/simulation/platform.cpp runtime/starpu/confined_tasks.cpp
  runtime/starpu/handle_moves.cpp runtime/starpu/starpu_codelets.cpp runtime/starpu/worker_order.cpp)
target_include_directories(yoke_simulator SYSTEM PRIVATE ${YOKE_SIMGRID_STARPU}/include/starpu/1.4)
target_link_libraries(yoke_simulator PRIVATE ${simgrid_starpu} yoke yoke_options PkgConfig::simgrid PkgConfig::hwloc)
target_link_options(yoke_simulator PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions)
set_target_properties(yoke_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(yoke_command yoke_simulator)
