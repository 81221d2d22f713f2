# Sets SARDONYX_ORT_INCLUDE to the folder of ONNX Runtime's official headers, which only tests use. Where they are
# not installed, micromamba fetches conda-forge's into the user's cache.

include_guard(GLOBAL)

set(cache $ENV{XDG_CACHE_HOME})
if(NOT cache)
  set(cache $ENV{HOME}/.cache)
endif()
set(prefix ${cache}/sardonyx/onnxruntime-cpp)

macro(sardonyx_find_ort_headers)
  find_path(SARDONYX_ORT_INCLUDE onnxruntime_cxx_api.h HINTS ${prefix}/include $ENV{CONDA_PREFIX}/include
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
endmacro()

sardonyx_find_ort_headers()
find_program(SARDONYX_MICROMAMBA micromamba)
if(NOT SARDONYX_ORT_INCLUDE AND SARDONYX_MICROMAMBA)
  message(STATUS "Fetching ONNX Runtime's headers for the tests")
  execute_process(COMMAND ${SARDONYX_MICROMAMBA} create --yes --quiet --no-deps --prefix ${prefix}
                          --channel conda-forge "onnxruntime-cpp[version='>=1.24',build='*cpu']" OUTPUT_QUIET)
  sardonyx_find_ort_headers()
endif()
