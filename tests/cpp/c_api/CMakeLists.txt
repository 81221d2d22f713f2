# The C ABI, against ONNX Runtime's official headers.

include(${PROJECT_SOURCE_DIR}/cmake/OrtHeaders.cmake)
if(NOT SARDONYX_ORT_INCLUDE)
  # The build does without them, but the tests must not pass in silence.
  add_test(NAME c_api_test COMMAND ${CMAKE_COMMAND} -E echo
           "Install micromamba, or set SARDONYX_ORT_INCLUDE to the headers of ONNX Runtime 1.24 or newer.")
  set_tests_properties(c_api_test PROPERTIES WILL_FAIL ON)
  return()
endif()

sardonyx_test(signature_test sardonyx_core signature_test.cc)
sardonyx_test(c_api_test sardonyx session_test.cc value_test.cc)
foreach(test IN ITEMS signature_test c_api_test)
  target_include_directories(${test} SYSTEM PRIVATE ${SARDONYX_ORT_INCLUDE})
endforeach()

if(SARDONYX_PLUGINS)
  target_compile_definitions(signature_test PRIVATE SARDONYX_PLUGINS)
  add_subdirectory(plugin)
endif()
