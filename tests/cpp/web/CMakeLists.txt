# The tests of the kernels, for both modules of WebAssembly. They run under Node: see tools/test-wasm-kernels.

add_custom_target(kernel_tests)

function(sardonyx_kernel_test name)
  add_library(${name}_main OBJECT ../${name}.cc)
  target_link_libraries(${name}_main PRIVATE sardonyx_internals)
  target_compile_options(${name}_main PRIVATE -O1)
  sardonyx_warnings(${name}_main)
  foreach(variant IN ITEMS "" _relaxed)
    set(test ${name}${variant})
    add_executable(${test} ${ARGN})
    # Node would take a .js file under the repository's package.json for a module.
    set_target_properties(${test} PROPERTIES SUFFIX .cjs)
    target_link_libraries(${test} PRIVATE ${name}_main sardonyx_core${variant})
    target_include_directories(${test} PRIVATE ..)
    target_compile_options(${test} PRIVATE $<$<BOOL:${variant}>:-mrelaxed-simd>)
    sardonyx_warnings(${test})
    # From -O2 on, a link would take a minute.
    target_link_options(${test} PRIVATE -O1 -sASSERTIONS=0 -Wno-version-check -Wno-pthreads-mem-growth
                        -sNODERAWFS -sEXIT_RUNTIME -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB
                        -sSTACK_SIZE=8MB -sDEFAULT_PTHREAD_STACK_SIZE=1MB
                        -sPROXY_TO_PTHREAD)
    add_dependencies(kernel_tests ${test})
  endforeach()
endfunction()

sardonyx_kernel_test(tile_test ../tile_list.cc ../emulated_features.cc)
sardonyx_kernel_test(replay)
