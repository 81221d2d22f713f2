# Two plugins, built against ONNX Runtime's official headers, which tests/python/plugins loads too.

function(sardonyx_test_plugin name source)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} SYSTEM PRIVATE ${SARDONYX_ORT_INCLUDE})
  target_compile_options(${name} PRIVATE -O0)
  sardonyx_warnings(${name})
endfunction()

sardonyx_test_plugin(chain_provider ${PROJECT_SOURCE_DIR}/examples/plugin_library/chain_provider.cc)
sardonyx_test_plugin(probe_provider probe_provider.cc)

sardonyx_test(plugin_test sardonyx plugin_test.cc)
target_include_directories(plugin_test SYSTEM PRIVATE ${SARDONYX_ORT_INCLUDE})
target_compile_definitions(plugin_test PRIVATE EXAMPLE_PLUGIN="$<TARGET_FILE:chain_provider>")
add_dependencies(plugin_test chain_provider)

# What a build with SARDONYX_PLUGINS off has in place of the host.
sardonyx_test(no_plugins_test sardonyx_core no_plugins_test.cc ${PROJECT_SOURCE_DIR}/src/providers/plugin/absent.cc)
