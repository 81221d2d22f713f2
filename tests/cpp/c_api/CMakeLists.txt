# The C ABI, against ONNX Runtime's official headers.

# `make test` fetches them into the user's cache.
set(cache $ENV{XDG_CACHE_HOME})
if(NOT cache)
  set(cache $ENV{HOME}/.cache)
endif()
find_path(SARDONYX_ORT_INCLUDE onnxruntime_cxx_api.h
          HINTS ${cache}/sardonyx/onnxruntime-cpp/include $ENV{CONDA_PREFIX}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)

# The reason for which tests/python/plugins is skipped too.
set(skip_reason ${CMAKE_CURRENT_BINARY_DIR}/skipped.txt)
file(REMOVE ${skip_reason})
if(NOT SARDONYX_ORT_INCLUDE)
  string(CONCAT reason "The tests of the C ABI and of plugin libraries need the headers of ONNX Runtime 1.24 or "
                       "newer. Run `make test` where conda-forge can be reached, or set SARDONYX_ORT_INCLUDE.")
  message(WARNING ${reason})
  file(WRITE ${skip_reason} ${reason})
  add_test(NAME c_api_test COMMAND ${CMAKE_COMMAND} -E echo ${reason})
  set_tests_properties(c_api_test PROPERTIES SKIP_REGULAR_EXPRESSION .)
  return()
endif()

sardonyx_test(signature_test sardonyx_core signature_test.cc)
sardonyx_test(c_api_test sardonyx bindings_test.cc cache_test.cc paths_test.cc session_test.cc value_test.cc)
if(SARDONYX_VULKAN)
  target_sources(c_api_test PRIVATE device_test.cc)
endif()
if(SARDONYX_ORT_FORMAT)
  target_sources(c_api_test PRIVATE ort_format_test.cc)
  set_property(SOURCE ort_format_test.cc PROPERTY
               COMPILE_DEFINITIONS SARDONYX_STORED="${PROJECT_SOURCE_DIR}/tests/python/stored")
endif()
foreach(test IN ITEMS signature_test c_api_test)
  target_include_directories(${test} SYSTEM PRIVATE ${SARDONYX_ORT_INCLUDE})
endforeach()

if(SARDONYX_PLUGINS)
  target_compile_definitions(signature_test PRIVATE SARDONYX_PLUGINS)
  add_subdirectory(plugin)
endif()
