# Operators are tested from Python. These cover what Python cannot reach: the C++ API and the engine's parts.

if(WIN32)
  add_compile_options(-fno-sanitize=undefined) # Zig turns it on at -O0.
endif()

# Runs calls recorded from the Python tests, on a machine without Python: see tools/test-neon.
add_executable(replay replay.cc)
target_link_libraries(replay PRIVATE sardonyx_core)
sardonyx_warnings(replay)

add_library(tile_list STATIC tile_list.cc)
target_include_directories(tile_list PUBLIC .)
target_link_libraries(tile_list PUBLIC sardonyx_core)
foreach(set IN ITEMS AVX2 AVX512)
  target_compile_definitions(tile_list PRIVATE $<$<NOT:$<BOOL:${SARDONYX_${set}}>>:SARDONYX_WITHOUT_${set}>)
endforeach()
sardonyx_warnings(tile_list)

# Without GoogleTest, so that it runs under emulation too.
add_executable(tile_test tile_test.cc emulated_features.cc)
target_link_libraries(tile_test PRIVATE tile_list)
target_compile_options(tile_test PRIVATE -O1)
sardonyx_warnings(tile_test)
if(CMAKE_CROSSCOMPILING AND NOT WIN32)
  return()
endif()
add_test(NAME tile_test COMMAND tile_test)

add_executable(tile_bench ${PROJECT_SOURCE_DIR}/bench/tiles.cc)
target_link_libraries(tile_bench PRIVATE tile_list)
sardonyx_warnings(tile_bench)

include(GoogleTest.cmake)

function(sardonyx_test name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} googletest Threads::Threads)
  target_include_directories(${name} SYSTEM PRIVATE ${SARDONYX_PROTOZERO_HEADERS})
  target_compile_options(${name} PRIVATE -O0)
  sardonyx_warnings(${name})
  add_test(NAME ${name} COMMAND ${name})
  if(WIN32) # A program has no path to its DLLs.
    set_tests_properties(${name} PROPERTIES ENVIRONMENT WINEPATH=${PROJECT_BINARY_DIR})
  endif()
endfunction()

sardonyx_test(api_test sardonyx api_test.cc)
sardonyx_test(engine_test sardonyx_core dim_test.cc gemm_driver_test.cc rule_checks_test.cc thread_pool_test.cc
              windows_processors_test.cc)
if(NOT WIN32)
  # What follows from Windows' answers is tested on every system.
  target_sources(engine_test PRIVATE cpu_budget_test.cc mapped_file_test.cc
                                     ${PROJECT_SOURCE_DIR}/src/base/os/windows/processors.cc)
endif()
if(SARDONYX_MODEL_CACHE)
  target_sources(engine_test PRIVATE cache_test.cc)
endif()
if(SARDONYX_VULKAN)
  sardonyx_test(vulkan_test sardonyx_core vulkan_test.cc providers/models.cc)
  target_compile_options(vulkan_test PRIVATE ${SARDONYX_VULKAN_FLAGS})
  if(WIN32) # Wine offers no layers.
    set_property(TEST vulkan_test APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-Validation.*)
  endif()
endif()
add_subdirectory(c_api)
add_subdirectory(providers)

add_library(unload_module MODULE unload_module.cc)
target_link_libraries(unload_module PRIVATE sardonyx)
target_include_directories(unload_module SYSTEM PRIVATE ${SARDONYX_PROTOZERO_HEADERS})
# GCC's unique symbols would keep the module loaded.
target_compile_options(unload_module PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
sardonyx_warnings(unload_module)
if(WIN32)
  add_subdirectory(windows)
else()
  sardonyx_test(unload_test "${CMAKE_DL_LIBS}" unload_test.cc)
  target_compile_definitions(unload_test PRIVATE SARDONYX_MODULE="$<TARGET_FILE:unload_module>")
  add_dependencies(unload_test unload_module)
endif()

# Built here as well, so that it is checked with everything else.
add_executable(run_model ${PROJECT_SOURCE_DIR}/examples/cpp/run_model.cc)
target_link_libraries(run_model PRIVATE sardonyx::sardonyx)
sardonyx_warnings(run_model)
