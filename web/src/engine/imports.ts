// All that the module asks of its host: a clock, more memory, threads, and a place for its log.

import { platform } from "#platform";

import { showLine } from "../log.ts";
import type { Exports, Pointer } from "./exports.ts";
import { growMemory, MemoryView } from "./memory.ts";

export const THREAD_STACK_BYTES = 2 << 20;

// WASI's numbers, which Emscripten uses too.
const SUCCESS = 0;
const EAGAIN = 6;
const ENOSYS = 52;

/** What a worker needs to become a thread. */
export interface ThreadStart {
  readonly thread: Pointer;
  readonly stackTop: Pointer;
  readonly body: Pointer;
  readonly argument: Pointer;
}

/** Says whether a worker was free to take it. */
export type Spawn = (start: ThreadStart) => boolean;

type Import = (...parameters: never[]) => unknown;

function systemCalls(memory: MemoryView): Record<string, Import> {
  // Each worker counts from its own start, and threads compare their times.
  const { timeOrigin } = performance;
  const now = (): number => timeOrigin + performance.now();
  return {
    emscripten_get_now: now,
    emscripten_date_now: () => Date.now(),
    clock_time_get(clock: number, _precision: bigint, result: Pointer) {
      const milliseconds = clock === 0 ? Date.now() : now();
      memory.data.setBigInt64(result >>> 0, BigInt(Math.round(milliseconds * 1e6)), true);
      return SUCCESS;
    },
    random_get(start: Pointer, length: number) {
      memory.bytes(start >>> 0, length).set(crypto.getRandomValues(new Uint8Array(length)));
      return SUCCESS;
    },
    environ_sizes_get(count: Pointer, bytes: Pointer) {
      for (const address of [count, bytes]) memory.data.setUint32(address >>> 0, 0);
      return SUCCESS;
    },
    environ_get: () => SUCCESS,
    // The only file is standard error, to which the engine writes whole lines.
    fd_write(_file: number, lists: Pointer, count: number, written: Pointer) {
      const parts = Array.from({ length: count }, (_, i) => memory.copyOfList((lists >>> 0) + 8 * i));
      const decoder = new TextDecoder();
      const line = parts.map((part) => decoder.decode(part, { stream: true })).join("");
      if (line.trim()) showLine(line.trimEnd());
      const total = parts.reduce((sum, part) => sum + part.length, 0);
      memory.data.setUint32(written >>> 0, total, true);
      return SUCCESS;
    },
  };
}

function threadCalls(exports: () => Exports, spawn: Spawn): Record<string, Import> {
  const nothing = (): undefined => undefined;
  return {
    _emscripten_init_main_thread_js(thread: Pointer) {
      const mayBlock = Number(platform.mayBlock);
      exports()._emscripten_thread_init(thread, 1 - mayBlock, 1, mayBlock, THREAD_STACK_BYTES, 0);
      exports()._emscripten_tls_init();
    },
    __pthread_create_js: (thread: Pointer, _attributes: Pointer, body: Pointer, argument: Pointer) =>
      spawn({ thread, stackTop: exports().sardonyx_stack_top(thread), body, argument }) ? SUCCESS : EAGAIN,
    // The C library leaves a wait this way once another thread has trapped.
    emscripten_exit_with_live_runtime() {
      throw new Error("one of its threads failed");
    },
    // No thread has calls made on another, and each lasts as long as the instance.
    _emscripten_thread_mailbox_await: nothing,
    _emscripten_thread_set_strongref: nothing,
    _emscripten_thread_cleanup: nothing,
    emscripten_check_blocking_allowed: nothing,
  };
}

/** For the rest of the C library, such as its files and the ways in which it aborts. */
function absent(module: string, name: string): Import {
  if (name.startsWith("__syscall_")) return () => -ENOSYS;
  if (module.startsWith("wasi") && name !== "proc_exit") return () => ENOSYS;
  return () => {
    throw new Error(`it called ${name}`);
  };
}

/** Makes this thread's instance of the module. */
export async function instantiate(
  module: WebAssembly.Module,
  memory: WebAssembly.Memory,
  spawn: Spawn = () => false,
): Promise<Exports> {
  const known: Record<string, Import | WebAssembly.Memory> = {
    memory,
    emscripten_resize_heap: (bytes: number) => growMemory(memory, bytes >>> 0),
    ...systemCalls(new MemoryView(memory)),
    ...threadCalls(() => exports, spawn),
  };
  const imports: WebAssembly.Imports = {};
  for (const { module: group, name } of WebAssembly.Module.imports(module)) {
    (imports[group] ??= {})[name] = known[name] ?? absent(group, name);
  }
  const exports = (await WebAssembly.instantiate(module, imports)).exports as unknown as Exports;
  return exports;
}
