# The command, the library, the public headers and the CMake package, for `cmake --install` and CPack. A wheel takes the
# component "runtime".
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The public headers are those that yoke.hpp includes, directly or not.
install(FILES ${PROJECT_BINARY_DIR}/include/yoke/config.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/yoke)
set(public_headers yoke/config.hpp)
set(pending yoke/yoke.hpp)
while(pending)
  list(POP_FRONT pending header)
  list(APPEND public_headers ${header})
  file(REAL_PATH include/${header} source)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${source} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} included REGEX "^#include \"yoke/")
  list(TRANSFORM included REPLACE "^#include \"([^\"]+)\".*" "\\1")
  list(APPEND pending ${included})
  list(REMOVE_ITEM pending ${public_headers})
endwhile()

# A StarPU from scripts/setup lies in a cache that may be deleted, so it comes along. Any other stays where it is.
if(EXISTS ${starpu_PREFIX}/ready)
  file(GLOB starpu_files ${starpu_LIBDIR}/libstarpu-1.4.so.* ${starpu_LIBDIR}/libstarpumpi-1.4.so.*)
  install(FILES ${starpu_files} DESTINATION ${CMAKE_INSTALL_LIBDIR}/yoke COMPONENT runtime)
  install(FILES ${starpu_PREFIX}/COPYING.LGPL DESTINATION ${CMAKE_INSTALL_DOCDIR}/starpu COMPONENT runtime OPTIONAL)
  install(DIRECTORY scripts/patches DESTINATION ${CMAKE_INSTALL_DOCDIR}/starpu COMPONENT runtime)
  set(library_folders $ORIGIN/yoke)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  file(CREATE_LINK ${starpu_LIBDIR} ${PROJECT_BINARY_DIR}/lib/yoke SYMBOLIC)
else()
  set(library_folders ${starpu_LIBDIR})
endif()
get_target_property(fmt_library fmt::fmt LOCATION)
foreach(library IN ITEMS ${yoke_blas_LIBRARY} ${yoke_onednn_LIBRARY} ${yoke_cudnn_LIBRARY} ${MPI_CXX_LIBRARIES}
    ${hwloc_LINK_LIBRARIES} ${fmt_library} ${JPEG_LIBRARY_RELEASE} ${PNG_LIBRARY_RELEASE} ${LibArchive_LIBRARY}
    ${LIBLZMA_LIBRARY_RELEASE} ${yoke_isal_LIBRARY})
  cmake_path(GET library PARENT_PATH folder)
  list(APPEND library_folders ${folder})
endforeach()
list(APPEND library_folders ${CUDAToolkit_LIBRARY_DIR})
list(REMOVE_DUPLICATES library_folders)
list(REMOVE_ITEM library_folders ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES}) # they would hide the folders after them

file(RELATIVE_PATH from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# Built files get their final search path at once. CMake would otherwise pad it with empty entries, which stand for the
# current folder.
set_target_properties(yoke PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${library_folders}")
set_target_properties(yoke_command PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON
  INSTALL_RPATH "$ORIGIN/${from_programs};$ORIGIN/../lib")
install(TARGETS yoke_command COMPONENT runtime)
install(TARGETS yoke yoke_headers EXPORT yoke-targets LIBRARY COMPONENT runtime NAMELINK_COMPONENT Unspecified
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET yoke_mpi)
  set_target_properties(yoke_mpi PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${library_folders}")
  install(TARGETS yoke_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
endif()
if(TARGET yoke_simulator)
  set_target_properties(yoke_simulator PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;${library_folders}")
  install(TARGETS yoke_simulator LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
endif()
# The docs link to each other and to the examples, so these keep their places in the checkout.
install(FILES CHANGELOG.md CONTRIBUTING.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
install(DIRECTORY examples/machines examples/models examples/sweeps DESTINATION ${CMAKE_INSTALL_DATADIR}/yoke COMPONENT runtime)
install(FILES scripts/torch_model.py DESTINATION ${CMAKE_INSTALL_DATADIR}/yoke)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/yoke)
configure_file(cmake/yoke-config.cmake.in yoke-config.cmake @ONLY)
write_basic_package_version_file(yoke-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT yoke-targets NAMESPACE yoke:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/yoke-config.cmake ${PROJECT_BINARY_DIR}/yoke-config-version.cmake
  DESTINATION ${package_folder})

set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
