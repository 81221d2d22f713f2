/** Above 2 GB, one that WebAssembly hands out is negative until it is taken as unsigned, with `>>> 0`. */
export type Pointer = number;

/** What ../../CMakeLists.txt exports. */
export interface Exports {
  sardonyx_reply(): Pointer;
  sardonyx_version(): void;
  sardonyx_has_relaxed_simd(): number;
  sardonyx_allocate(size: number): Pointer;
  sardonyx_free(block: Pointer): void;

  sardonyx_open(request: Pointer): Pointer;
  sardonyx_close(model: Pointer): void;
  sardonyx_run(model: Pointer, request: Pointer): Pointer;
  sardonyx_end_run(model: Pointer): void;
  sardonyx_end_profiling(model: Pointer): number;

  sardonyx_start_threads(threads: number): number;
  sardonyx_stop_threads(): void;
  sardonyx_stack_top(thread: Pointer): Pointer;
  sardonyx_run_thread(body: Pointer, argument: Pointer): Pointer;

  // The rest are of Emscripten's C library, at the version that tools/toolchains.py pins.
  __wasm_call_ctors(): void;
  _emscripten_thread_init(
    thread: Pointer,
    isPageThread: number,
    ownsInstance: number,
    mayBlock: number,
    stackBytesOfThreads: number,
    profiles: number,
  ): void;
  _emscripten_tls_init(): void;
  _emscripten_thread_exit(result: Pointer): void;
  _emscripten_thread_crashed(): void;
  emscripten_stack_set_limits(top: Pointer, bottom: Pointer): void;
  _emscripten_stack_restore(top: Pointer): void;
}
