# Makes sardonyx.dll, and its copy onnxruntime.dll.

target_compile_definitions(sardonyx_objects PRIVATE "SARDONYX_API=__declspec(dllexport)")
target_link_libraries(sardonyx_internals INTERFACE advapi32)
set_target_properties(sardonyx PROPERTIES PREFIX "")
if(SARDONYX_MODEL_CACHE)
  target_link_options(sardonyx PRIVATE LINKER:--build-id=fast)
  target_link_options(sardonyx_core INTERFACE LINKER:--build-id=fast)
endif()

# Zig takes both files as they are.
set(resources ${PROJECT_BINARY_DIR}/generated/version.rc)
configure_file(${CMAKE_CURRENT_LIST_DIR}/windows/version.rc.in ${resources} @ONLY)
set(link_inputs ${resources} ${CMAKE_CURRENT_LIST_DIR}/windows/ordinals.def)
target_link_options(sardonyx PRIVATE ${link_inputs})
set_property(TARGET sardonyx APPEND PROPERTY LINK_DEPENDS ${link_inputs})

set(SARDONYX_ORT_DLL ${PROJECT_BINARY_DIR}/onnxruntime.dll)
add_custom_command(TARGET sardonyx POST_BUILD VERBATIM BYPRODUCTS ${SARDONYX_ORT_DLL}
                   COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:sardonyx> ${SARDONYX_ORT_DLL})

# The DLL's own import library leads to its own name. This one is for programs that link onnxruntime.lib.
set(SARDONYX_ORT_IMPORTS ${PROJECT_BINARY_DIR}/onnxruntime.lib)
add_custom_command(TARGET sardonyx POST_BUILD VERBATIM BYPRODUCTS ${SARDONYX_ORT_IMPORTS}
                   COMMAND ${SARDONYX_TOOLCHAIN}/ziglang/zig dlltool -m i386:x86-64 -D onnxruntime.dll
                           -d ${CMAKE_CURRENT_LIST_DIR}/windows/ordinals.def -l ${SARDONYX_ORT_IMPORTS})
