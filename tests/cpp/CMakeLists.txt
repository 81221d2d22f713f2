# Operators are tested from Python. These cover what Python cannot reach: the C++ API and the engine's parts.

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
if(CMAKE_CROSSCOMPILING)
  return()
endif()
add_test(NAME tile_test COMMAND tile_test)

add_executable(tile_bench ${PROJECT_SOURCE_DIR}/bench/tiles.cc)
target_link_libraries(tile_bench PRIVATE tile_list)
sardonyx_warnings(tile_bench)

sardonyx_find(SARDONYX_GTEST_INCLUDE gtest/gtest.h DEBIAN libgtest-dev FEDORA gtest-devel CONDA gtest)
foreach(library IN ITEMS gtest_main gtest)
  find_library(SARDONYX_${library} ${library} HINTS ${SARDONYX_GTEST_INCLUDE}/../lib REQUIRED
               PATH_SUFFIXES ${CMAKE_LIBRARY_ARCHITECTURE})
  list(APPEND gtest_libraries ${SARDONYX_${library}})
endforeach()

function(sardonyx_test name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} ${gtest_libraries} Threads::Threads)
  target_include_directories(${name} SYSTEM PRIVATE ${SARDONYX_GTEST_INCLUDE} ${SARDONYX_PROTOZERO_INCLUDE})
  target_compile_options(${name} PRIVATE -O0)
  sardonyx_warnings(${name})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

sardonyx_test(api_test sardonyx api_test.cc)
sardonyx_test(engine_test sardonyx_core cpu_budget_test.cc dim_test.cc gemm_driver_test.cc mapped_file_test.cc
              rule_checks_test.cc thread_pool_test.cc)
# What follows from Windows' answers is tested on every system.
target_sources(engine_test PRIVATE windows_processors_test.cc ${PROJECT_SOURCE_DIR}/src/base/os/windows/processors.cc)
if(SARDONYX_MODEL_CACHE)
  target_sources(engine_test PRIVATE cache_test.cc)
endif()
if(SARDONYX_VULKAN)
  sardonyx_test(vulkan_test sardonyx_core vulkan_test.cc providers/models.cc)
  target_compile_options(vulkan_test PRIVATE ${SARDONYX_VULKAN_FLAGS})
endif()
add_subdirectory(c_api)
add_subdirectory(providers)

add_library(unload_module MODULE unload_module.cc)
target_link_libraries(unload_module PRIVATE sardonyx)
target_include_directories(unload_module SYSTEM PRIVATE ${SARDONYX_PROTOZERO_INCLUDE})
# GCC's unique symbols would keep the module loaded.
target_compile_options(unload_module PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
sardonyx_warnings(unload_module)
sardonyx_test(unload_test "${CMAKE_DL_LIBS}" unload_test.cc)
target_compile_definitions(unload_test PRIVATE SARDONYX_MODULE="$<TARGET_FILE:unload_module>")
add_dependencies(unload_test unload_module)

# Built here as well, so that it is checked with everything else.
add_executable(run_model ${PROJECT_SOURCE_DIR}/examples/cpp/run_model.cc)
target_link_libraries(run_model PRIVATE sardonyx::sardonyx)
sardonyx_warnings(run_model)
