# Providers and custom operators, built against ONNX Runtime's official headers. tests/python/plugins loads them too.

function(sardonyx_test_plugin name source)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} SYSTEM PRIVATE ${SARDONYX_ORT_INCLUDE})
  target_compile_options(${name} PRIVATE -O0)
  sardonyx_warnings(${name})
endfunction()

sardonyx_test_plugin(chain_provider ${PROJECT_SOURCE_DIR}/examples/plugin_library/chain_provider.cc)
sardonyx_test_plugin(device_provider ${PROJECT_SOURCE_DIR}/examples/plugin_library/device_provider.cc)
sardonyx_test_plugin(probe_provider probe_provider.cc)
sardonyx_test_plugin(text_operators ${PROJECT_SOURCE_DIR}/examples/custom_operators/text_operators.cc)
sardonyx_test_plugin(probe_operators probe_operators.cc)

sardonyx_test(plugin_test sardonyx custom_operator_test.cc plugin_test.cc)
target_include_directories(plugin_test SYSTEM PRIVATE ${SARDONYX_ORT_INCLUDE})
target_compile_definitions(plugin_test PRIVATE EXAMPLE_PLUGIN="$<TARGET_FILE:chain_provider>"
                                               DEVICE_PLUGIN="$<TARGET_FILE:device_provider>"
                                               PROBE_PLUGIN="$<TARGET_FILE:probe_provider>"
                                               PROBE_OPERATORS="$<TARGET_FILE:probe_operators>")
set_target_properties(plugin_test PROPERTIES ENABLE_EXPORTS ON) # For RegisterCustomOpsUsingFunction.
add_dependencies(plugin_test chain_provider device_provider probe_operators probe_provider)

# What a build with SARDONYX_PLUGINS off has in place of the host.
sardonyx_test(no_plugins_test sardonyx_core no_plugins_test.cc ${PROJECT_SOURCE_DIR}/src/c_api/hosting/absent.cc)
