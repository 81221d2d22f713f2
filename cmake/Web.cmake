# What the engine's build for WebAssembly adds. See docs/users/browser.md.

# A module with relaxed SIMD is invalid where the browser lacks it, so the kernels cannot be chosen at run time.
# They are compiled again instead, and `sardonyx_core_relaxed` has those in place of `sardonyx_core`'s.
set(kernel_sources ${engine_sources})
list(FILTER kernel_sources INCLUDE REGEX /src/kernels/)
add_library(sardonyx_relaxed_kernels OBJECT EXCLUDE_FROM_ALL ${kernel_sources})
target_link_libraries(sardonyx_relaxed_kernels PRIVATE sardonyx_internals)
target_compile_options(sardonyx_relaxed_kernels PRIVATE $<TARGET_PROPERTY:sardonyx_objects,COMPILE_OPTIONS>
                                                        -mrelaxed-simd)
target_compile_definitions(sardonyx_relaxed_kernels PRIVATE $<TARGET_PROPERTY:sardonyx_objects,COMPILE_DEFINITIONS>)
target_precompile_headers(sardonyx_relaxed_kernels PRIVATE $<TARGET_PROPERTY:sardonyx_objects,PRECOMPILE_HEADERS>)

add_library(sardonyx_core_relaxed STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:sardonyx_relaxed_kernels>
            $<FILTER:$<TARGET_OBJECTS:sardonyx_objects>,EXCLUDE,/src/kernels/>)
target_link_libraries(sardonyx_core_relaxed PUBLIC sardonyx_internals)

# Nothing is exported but what the package names.
target_compile_definitions(sardonyx_objects PRIVATE SARDONYX_HIDE_INTERNALS)
# The browser's compiler unrolls loops itself, so only the kernels are given unrolled.
set(other_sources ${engine_sources})
list(FILTER other_sources EXCLUDE REGEX /src/kernels/)
set_property(SOURCE ${other_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-unroll-loops)
sardonyx_shrink_formatting()
