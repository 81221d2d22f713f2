# Lets a shared library stand in for ONNX Runtime's.

# A program linked with ONNX Runtime asks for a symbol of that exact release, such as OrtGetApiBase@VERS_1.28.2.
# The loader accepts an unversioned symbol in its place, provided that the library defines the tag.
set(version_nodes "")
foreach(minor RANGE 1 40)
  foreach(patch RANGE 0 9)
    string(APPEND version_nodes "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(SARDONYX_VERSION_SCRIPT ${PROJECT_BINARY_DIR}/generated/exports.map)
# Instances of the standard library's templates stay ours: a host's may come from another compiler. So do `new` and
# `delete`, where the C++ runtime is linked in.
file(CONFIGURE OUTPUT ${SARDONYX_VERSION_SCRIPT} @ONLY CONTENT [[
@version_nodes@SARDONYX_PRIVATE { local: _ZSt*; _ZNSt*; _ZNKSt*; _ZZNSt*; _ZT?St*; _ZT?NSt*; _ZT?F*; _Zn*; _Zd*; };
]])

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(SARDONYX_ORT_NAMES libonnxruntime.so libonnxruntime.so.1)
elseif(APPLE) # Its loader knows no versions of symbols, and never unloads a library with thread-local variables.
  set(SARDONYX_ORT_NAMES libonnxruntime.dylib libonnxruntime.1.dylib)
endif()

function(sardonyx_stand_in_for_onnxruntime target)
  if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    return()
  endif()
  # The library is never unloaded, so `dlclose` cannot pull code from under a thread or a value that is still alive.
  target_link_options(${target} PRIVATE LINKER:--version-script=${SARDONYX_VERSION_SCRIPT} LINKER:-z,nodelete)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${SARDONYX_VERSION_SCRIPT})
endfunction()

sardonyx_stand_in_for_onnxruntime(sardonyx)

if(SARDONYX_ORT_NAMES)
  foreach(name IN LISTS SARDONYX_ORT_NAMES)
    add_custom_command(TARGET sardonyx POST_BUILD VERBATIM
                       COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_SONAME_FILE_NAME:sardonyx>
                               $<TARGET_FILE_DIR:sardonyx>/${name})
  endforeach()
elseif(WIN32)
  include(${CMAKE_CURRENT_LIST_DIR}/Windows.cmake)
endif()
