# The extension module sardonyx._native.

set(SARDONYX_PACKAGE_FOLDER ${CMAKE_CURRENT_SOURCE_DIR}/sardonyx CACHE PATH
    "Where a build outside a wheel puts the package's binaries")

if(WIN32)
  include(WindowsPython.cmake)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
               OPTIONAL_COMPONENTS Development.SABIModule)
endif()

# Sets RESULT to what the interpreter prints when given the remaining arguments, which need PACKAGE.
function(sardonyx_ask_python RESULT PACKAGE)
  execute_process(COMMAND "${Python_EXECUTABLE}" ${ARGN} OUTPUT_VARIABLE answer RESULT_VARIABLE failed
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "The Python module needs ${PACKAGE}: run `${Python_EXECUTABLE} -m pip install "
                        "${PACKAGE}`, or configure with -DSARDONYX_PYTHON=OFF.")
  endif()
  set(${RESULT} "${answer}" PARENT_SCOPE)
endfunction()

sardonyx_ask_python(nanobind_ROOT nanobind -m nanobind --cmake_dir)
if(NOT numpy_headers)
  sardonyx_ask_python(numpy_headers numpy -c "print(__import__('numpy').get_include())")
endif()
find_package(nanobind CONFIG REQUIRED)

# Outside a wheel, symbols stay for profilers and debuggers.
if(NOT SKBUILD)
  set(keep_symbols NOSTRIP)
endif()
file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(sardonyx_native STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN sardonyx ${keep_symbols} ${sources})
set_target_properties(sardonyx_native PROPERTIES OUTPUT_NAME _native)
target_include_directories(sardonyx_native SYSTEM PRIVATE "${numpy_headers}")
target_link_libraries(sardonyx_native PRIVATE sardonyx_command_variables)
sardonyx_warnings(sardonyx_native)
# The module and native programs share one engine, and so one pool of threads and one copy of each model.
add_subdirectory(library)
if(APPLE) # The observers are not ported.
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
  add_subdirectory(observer)
endif()
target_link_libraries(sardonyx_native PRIVATE sardonyx_internals sardonyx_packaged)
set_target_properties(sardonyx_native PROPERTIES INSTALL_RPATH ${origin}/lib BUILD_WITH_INSTALL_RPATH ON)

if(SKBUILD)
  install(TARGETS sardonyx_native LIBRARY DESTINATION sardonyx COMPONENT python)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION sardonyx COMPONENT python)
else()
  file(MAKE_DIRECTORY ${SARDONYX_PACKAGE_FOLDER})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${SARDONYX_PACKAGE_FOLDER}/include SYMBOLIC)
  set_target_properties(sardonyx_native PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY "${SARDONYX_PACKAGE_FOLDER}")
endif()

# NumPy's headers lie in numpy/_core/include.
get_filename_component(numpy_folder ${numpy_headers}/../.. ABSOLUTE)
sardonyx_add_python_license(numpy ${numpy_folder})
sardonyx_add_python_license(nanobind ${NB_DIR})
sardonyx_add_header_license(python robin-map ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h)
if(SKBUILD_METADATA_DIR)
  install(DIRECTORY ${SARDONYX_LICENSES}/engine/ ${SARDONYX_LICENSES}/python/
          DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party COMPONENT python PATTERN sardonyx.txt EXCLUDE)
endif()
