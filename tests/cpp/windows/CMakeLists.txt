# What is particular to Windows.

# A plugin and the library that it depends on.
add_library(needed SHARED needed.cc)
add_library(needing MODULE needing.cc)
target_link_libraries(needing PRIVATE needed)
set_target_properties(needed needing PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY libraries)

sardonyx_test(windows_test sardonyx_core dll_test.cc files_test.cc library_test.cc machine_test.cc models_test.cc)
target_compile_definitions(windows_test PRIVATE
                           NEEDED="$<TARGET_FILE:needed>" NEEDING="$<TARGET_FILE:needing>"
                           SARDONYX_CORE="$<TARGET_FILE:sardonyx_core>" SARDONYX_DLL="$<TARGET_FILE:sardonyx>"
                           SARDONYX_MODULE="$<TARGET_FILE:unload_module>" SARDONYX_ORT_DLL="${SARDONYX_ORT_DLL}")
target_link_libraries(windows_test PRIVATE version)
# What Microsoft's linker and Java give each thread. Zig gives 16 MB.
target_link_options(windows_test PRIVATE LINKER:--stack,1048576)
add_dependencies(windows_test needing unload_module)
