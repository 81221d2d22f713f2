# Chooses the folders of src/base/os that implement its interface, and lists their sources in SARDONYX_OS_SOURCES.

set(folders_Linux shared posix linux)
set(folders_Darwin shared posix macos)
set(folders_Windows shared windows)
set(folders_Emscripten web)
if(NOT DEFINED folders_${CMAKE_SYSTEM_NAME})
  message(FATAL_ERROR "Sardonyx has no port to ${CMAKE_SYSTEM_NAME}. A port is a folder of src/base/os, and a line "
                      "in cmake/System.cmake.")
endif()
list(TRANSFORM folders_${CMAKE_SYSTEM_NAME} REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/base/os/\\0/*.cc"
     OUTPUT_VARIABLE patterns)
file(GLOB SARDONYX_OS_SOURCES CONFIGURE_DEPENDS ${patterns})

if(APPLE AND CMAKE_CROSSCOMPILING)
  # CMake asks the host whether it knows @rpath, and would otherwise name the library by its path in the build.
  set(CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG -Wl,-rpath,)
endif()
