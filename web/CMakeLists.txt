# The engine's two modules for the npm package, which the target `sardonyx_wasm` writes to this folder's twin in
# the build. They come without Emscripten's JavaScript: src/engine/ supplies their few imports, so one package
# hosts every build, reduced ones too.

option(SARDONYX_WASM_OPT "Shrink the modules with Binaryen, which takes a minute or two" ON)

# The package refuses a module of another version.
file(READ package.json manifest)
string(JSON package_version GET "${manifest}" version)
if(NOT package_version STREQUAL PROJECT_VERSION)
  message(FATAL_ERROR "web/package.json has the version ${package_version}. Make it ${PROJECT_VERSION}.")
endif()

add_library(sardonyx_wire OBJECT native/session.cc native/tensors.cc native/threads.cc native/wire.cc)
target_link_libraries(sardonyx_wire PRIVATE sardonyx_internals)
target_compile_options(sardonyx_wire PRIVATE -Os)
sardonyx_warnings(sardonyx_wire)

# src/engine/exports.ts has their types.
set(exports
    sardonyx_reply sardonyx_version sardonyx_has_relaxed_simd sardonyx_allocate sardonyx_free
    sardonyx_open sardonyx_close sardonyx_run sardonyx_end_run sardonyx_end_profiling
    sardonyx_start_threads sardonyx_stop_threads sardonyx_stack_top sardonyx_run_thread
    _emscripten_thread_init _emscripten_tls_init _emscripten_thread_exit _emscripten_thread_crashed
    emscripten_stack_set_limits _emscripten_stack_restore)
list(TRANSFORM exports PREPEND _)
list(JOIN exports , exports)

add_custom_target(sardonyx_wasm ALL)

function(sardonyx_add_module name engine)
  add_executable(${name}-linked $<TARGET_OBJECTS:sardonyx_wire> native/simd.cc)
  target_compile_options(${name}-linked PRIVATE ${ARGN})
  # It keeps the names of functions, for a profiler.
  set_target_properties(${name}-linked PROPERTIES OUTPUT_NAME ${name} SUFFIX .named.wasm)
  target_link_libraries(${name}-linked PRIVATE ${engine})
  # With the stack at the bottom of memory, an overflow traps instead of overwriting data.
  target_link_options(${name}-linked PRIVATE --oformat=bare --no-entry --profiling-funcs
                      -Wno-experimental -Wno-version-check -Wno-pthreads-mem-growth -sEXPORTED_FUNCTIONS=${exports}
                      -sALLOW_MEMORY_GROWTH -sINITIAL_MEMORY=16MB -sMAXIMUM_MEMORY=4GB
                      -sSTACK_SIZE=8MB LINKER:--stack-first)
  if(SARDONYX_WASM_OPT)
    # At higher levels Binaryen reorders the tiles' sums, which V8 then spills.
    set(finish ${SARDONYX_TOOLCHAIN}/binaryen/bin/wasm-opt -O2 --strip-debug --strip-producers
               $<TARGET_FILE:${name}-linked> -o ${name}.wasm)
  else()
    set(finish ${CMAKE_COMMAND} -E copy $<TARGET_FILE:${name}-linked> ${name}.wasm)
  endif()
  add_custom_command(OUTPUT ${name}.wasm COMMAND ${finish} DEPENDS ${name}-linked)
  add_custom_target(${name}-module DEPENDS ${name}.wasm)
  add_dependencies(sardonyx_wasm ${name}-module)
endfunction()

sardonyx_add_module(sardonyx sardonyx_core)
sardonyx_add_module(sardonyx-relaxed sardonyx_core_relaxed -mrelaxed-simd)
