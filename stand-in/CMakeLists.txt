# onnxruntime/capi/libonnxruntime.so, which programs such as onnxruntime-genai look for inside the package. It is
# empty, and depends on the library of the sardonyx package beside it.

cmake_minimum_required(VERSION 3.22)
project(onnxruntime NONE)

if(SARDONYX_DLL) # A DLL cannot name the folder of its dependency, so for Windows this is the whole engine.
  install(FILES ${SARDONYX_DLL} DESTINATION onnxruntime/capi RENAME onnxruntime.dll)
  cmake_path(REPLACE_FILENAME SARDONYX_DLL licenses/engine/ OUTPUT_VARIABLE licenses)
  install(DIRECTORY ${licenses} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party
          PATTERN sardonyx.txt EXCLUDE)
  return()
elseif(WIN32)
  message(FATAL_ERROR "On Windows, install the stand-in's wheel. See docs/users/windows.md.")
endif()
enable_language(C)

file(CONFIGURE OUTPUT empty.c CONTENT "")
# Only its name is linked, so that Sardonyx need not be installed first.
add_library(sardonyx SHARED ${PROJECT_BINARY_DIR}/empty.c)

add_library(onnxruntime SHARED ${PROJECT_BINARY_DIR}/empty.c)
target_link_libraries(onnxruntime PRIVATE sardonyx)
target_link_options(onnxruntime PRIVATE LINKER:--no-as-needed)
set_target_properties(onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN/../../sardonyx/lib)
install(TARGETS onnxruntime LIBRARY DESTINATION onnxruntime/capi)
