# The package's extension module. In a build folder, python/ becomes a whole package for PYTHONPATH.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/yoke)
nanobind_add_module(yoke_python STABLE_ABI NB_SUPPRESS_WARNINGS python/bindings.cpp)
target_link_libraries(yoke_python PRIVATE yoke::yoke yoke_options)
set_target_properties(yoke_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/lib)
install(TARGETS yoke_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS python/yoke/*)
list(FILTER sources EXCLUDE REGEX __pycache__)
foreach(source IN LISTS sources ITEMS ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
