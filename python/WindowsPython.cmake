# Stands for find_package(Python) in a cross build, where the interpreter that can run is not the one to build for.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
if(NOT SKBUILD OR NOT SARDONYX_WINDOWS_PYTHON)
  message(FATAL_ERROR "For Windows, tools/windows_wheel.py builds the Python package, on Linux. "
                      "See docs/users/windows.md.")
endif()

set(Python_VERSION 3.12) # That of the stable ABI.
set(Python_INCLUDE_DIRS ${SARDONYX_WINDOWS_PYTHON}/include)
foreach(target IN ITEMS Python::Module Python::SABIModule)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${SARDONYX_WINDOWS_PYTHON}/libs/python3.lib)
endforeach()
set(SKBUILD_SOSABI "") # The module's suffix is a plain .pyd.
# They give the sizes of C's types, which differ from Linux's.
set(numpy_headers ${SARDONYX_WINDOWS_PYTHON}/Lib/site-packages/numpy/_core/include)
