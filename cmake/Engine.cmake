# The engine, compiled once and linked twice: `sardonyx` is the shared library with the public API, and
# `sardonyx_core` a static one whose internals the tests can reach.

function(sardonyx_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-psabi $<$<BOOL:${SARDONYX_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # With optimisation on, these report the standard library's own code (GCC bugs 105329, 109442 and others).
    target_compile_options(${target} PRIVATE -Wno-restrict -Wno-array-bounds -Wno-stringop-overflow
                                             -Wno-stringop-overread -Wno-maybe-uninitialized)
  endif()
endfunction()

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cc)
list(FILTER engine_sources EXCLUDE REGEX /src/providers/vulkan/) # cmake/Vulkan.cmake adds these.
list(FILTER engine_sources EXCLUDE REGEX /src/base/os/[^/]+/)
list(APPEND engine_sources ${SARDONYX_OS_SOURCES})
option(SARDONYX_PLUGINS "Host provider plugins and custom operators that were built for ONNX Runtime" ON)
if(SARDONYX_PLUGINS)
  list(FILTER engine_sources EXCLUDE REGEX /src/c_api/hosting/absent.cc)
else()
  list(FILTER engine_sources EXCLUDE REGEX "/src/(c_api/custom_ops|c_api/hosting|providers/plugin)/")
  list(APPEND engine_sources ${PROJECT_SOURCE_DIR}/src/c_api/hosting/absent.cc)
endif()
option(SARDONYX_ORT_FORMAT "Read ONNX Runtime's .ort files and LoRA adapters" ON)
if(SARDONYX_ORT_FORMAT)
  list(FILTER engine_sources EXCLUDE REGEX /src/onnx/ort_format/absent.cc)
else()
  list(FILTER engine_sources EXCLUDE REGEX /src/onnx/ort_format/)
  list(APPEND engine_sources ${PROJECT_SOURCE_DIR}/src/onnx/ort_format/absent.cc)
endif()
if(SARDONYX_MODEL_CACHE)
  list(FILTER engine_sources EXCLUDE REGEX "/src/(session/)?cache/absent.cc")
else()
  list(FILTER engine_sources EXCLUDE REGEX "/src/(session/)?cache/[a-z_]+.cc|/src/base/os/[^/]+/private_files.cc")
  list(APPEND engine_sources ${PROJECT_SOURCE_DIR}/src/cache/absent.cc
                             ${PROJECT_SOURCE_DIR}/src/session/cache/absent.cc)
endif()
if(EMSCRIPTEN) # The npm package has its own interface.
  list(FILTER engine_sources EXCLUDE REGEX "/src/c_api/[a-z_]+.cc")
endif()
if(NOT SARDONYX_OPS) # Otherwise the plan chooses.
  list(FILTER engine_sources EXCLUDE REGEX "/src/(onnx/ort_layouts|providers/cpu/rows)/absent.cc")
endif()
set(declaring_sources ${engine_sources})
include(${CMAKE_CURRENT_LIST_DIR}/Reduce.cmake)
sardonyx_reduce(engine_sources)

set(tables ${PROJECT_BINARY_DIR}/generated/tables.cc)
add_custom_command(
  OUTPUT ${tables}.stamp
  BYPRODUCTS ${tables}
  COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR}/src -DPLAN=${SARDONYX_PLAN} -DOUTPUT=${tables}
          -P ${PROJECT_SOURCE_DIR}/cmake/GenerateTables.cmake
  COMMAND ${CMAKE_COMMAND} -E touch ${tables}.stamp
  DEPENDS ${declaring_sources} ${SARDONYX_PLAN} ${PROJECT_SOURCE_DIR}/cmake/GenerateTables.cmake
          ${PROJECT_SOURCE_DIR}/src/onnx/operator_versions.txt
  COMMENT "Listing operators and rules")

add_library(sardonyx_internals INTERFACE)
target_include_directories(sardonyx_internals INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(sardonyx_internals SYSTEM INTERFACE
                           ${SARDONYX_HIGHWAY_HEADERS} ${SARDONYX_FMT_HEADERS} ${SARDONYX_PROTOZERO_HEADERS}
                           ${SARDONYX_FAST_FLOAT_HEADERS})
target_link_libraries(sardonyx_internals INTERFACE Threads::Threads)

add_library(sardonyx_objects OBJECT ${engine_sources} ${tables} ${tables}.stamp)
target_link_libraries(sardonyx_objects PRIVATE sardonyx_internals)
sardonyx_warnings(sardonyx_objects)
# Kernels are tuned at -O2, which also holds down build time and size; a parent project that names no build type
# still gets a usable engine. Contraction is off so that a vector loop and its scalar tail round alike.
target_compile_options(sardonyx_objects PRIVATE
                       $<$<NOT:$<CONFIG:Debug,MinSizeRel>>:-O2> -ffp-contract=off -fno-math-errno
                       -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # On Arm, GCC moves loads up before it allocates registers, and a tile's sums then spill.
  file(GLOB tile_sources ${PROJECT_SOURCE_DIR}/src/kernels/gemm/*_tile*.cc
       ${PROJECT_SOURCE_DIR}/src/kernels/attention/panels.cc)
  set_property(SOURCE ${tile_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-schedule-insns)
  set_property(SOURCE ${tile_sources} PROPERTY SKIP_PRECOMPILE_HEADERS ON) # They would undo the option.
endif()
# Parsing these takes a third of the build. They hold no path of this tree, so ccache still works across clones.
target_precompile_headers(sardonyx_objects PRIVATE
  <algorithm> <array> <atomic> <chrono> <cmath> <cstring> <deque> <filesystem> <functional> <map> <memory>
  <numeric> <optional> <span> <stdexcept> <string> <unordered_map> <variant> <vector>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_LAUNCHER)
  target_compile_options(sardonyx_objects PRIVATE -fpch-preprocess)
endif()
set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/session/session.cc APPEND PROPERTY
             COMPILE_DEFINITIONS SARDONYX_VERSION="${PROJECT_VERSION}")

if(SARDONYX_TESTS)
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/optimize/optimizer.cc APPEND PROPERTY
               COMPILE_DEFINITIONS SARDONYX_CHECK_RULES)
endif()

add_library(sardonyx_core STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:sardonyx_objects>)
target_link_libraries(sardonyx_core PUBLIC sardonyx_internals)

if(EMSCRIPTEN)
  include(${CMAKE_CURRENT_LIST_DIR}/Web.cmake)
  add_library(sardonyx STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:sardonyx_objects>)
else()
  add_library(sardonyx SHARED $<TARGET_OBJECTS:sardonyx_objects>)
endif()
add_library(sardonyx::sardonyx ALIAS sardonyx)
target_include_directories(sardonyx INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(sardonyx INTERFACE cxx_std_20)
target_link_libraries(sardonyx PRIVATE Threads::Threads)
set_target_properties(sardonyx PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(sardonyx PRIVATE LINKER:--gc-sections)
  target_link_options(sardonyx_core INTERFACE LINKER:--gc-sections)
elseif(APPLE)
  target_link_options(sardonyx PRIVATE LINKER:-dead_strip)
  target_link_options(sardonyx_core INTERFACE LINKER:-dead_strip)
endif()
if(SARDONYX_MODEL_CACHE)
  target_include_directories(sardonyx_objects SYSTEM PRIVATE ${SARDONYX_XXHASH_HEADERS})
endif()
if(SARDONYX_MODEL_CACHE AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The cache tells builds apart by the linker's hash of its output, which costs no compilation.
  target_link_options(sardonyx PRIVATE LINKER:--build-id=sha1)
  target_link_options(sardonyx_core INTERFACE LINKER:--build-id=sha1)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Vulkan.cmake)
if(NOT SARDONYX_VULKAN AND NOT SARDONYX_PLUGINS)
  target_compile_definitions(sardonyx_internals INTERFACE SARDONYX_HOST_ONLY)
endif()

if(SARDONYX_OPS AND NOT SARDONYX_PYTHON)
  target_compile_definitions(sardonyx_objects PRIVATE SARDONYX_HIDE_INTERNALS)
endif()
if(SARDONYX_LINKS_FOR_SIZE)
  sardonyx_link_for_size(sardonyx)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT EMSCRIPTEN AND (SARDONYX_OPS OR SARDONYX_TESTS))
  sardonyx_add_prover()
endif()
