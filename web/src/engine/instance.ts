import { failure } from "../errors.ts";
import type { Simd } from "../types.ts";
import { VERSION } from "../version.ts";
import type { Exports, Pointer } from "./exports.ts";
import { instantiate } from "./imports.ts";
import { createMemory, hastenCollection, MemoryView, MOST_BYTES } from "./memory.ts";
import { Crew } from "./threads.ts";

const MEMORY_ADVICE =
  "WebAssembly has 4 GB at most, for a model's files, its packed weights and its runs together, so a " +
  "quantised model may fit where this one does not.";

/** One running engine: a memory, and the threads that share it. */
export class Instance {
  readonly memory: MemoryView;
  readonly threads: number;
  readonly simd: Simd;
  readonly #exports: Exports;
  readonly #crew: Crew;
  /** After a trap, nothing in the memory can be trusted. */
  #trap: Error | undefined;

  /** The workers start while the module is still on its way. */
  static async start(
    compiled: Promise<WebAssembly.Module>,
    threads: number,
    workerScripts: readonly string[],
  ): Promise<Instance> {
    const crew = new Crew(threads - 1, workerScripts);
    try {
      const module = await compiled;
      const memory = createMemory();
      const exports = await instantiate(module, memory, (start) => crew.spawn(start));
      const joining = crew.join({ module, memory });
      exports.__wasm_call_ctors();
      return new Instance(exports, memory, crew, 1 + (await joining));
    } catch (error) {
      crew.dismiss();
      throw error;
    }
  }

  private constructor(exports: Exports, memory: WebAssembly.Memory, crew: Crew, threads: number) {
    this.memory = new MemoryView(memory);
    this.threads = threads;
    this.#exports = exports;
    this.#crew = crew;
    exports.sardonyx_version();
    const version = this.reply();
    if (version !== VERSION) {
      throw new Error(`The .wasm file is of Sardonyx ${version}, but the package is ${VERSION}. Replace it.`);
    }
    this.simd = exports.sardonyx_has_relaxed_simd() ? "relaxed" : "fixed";
    this.require(() => exports.sardonyx_start_threads(threads));
  }

  get threadFailure(): string | undefined {
    return this.#crew.failure;
  }

  get isSound(): boolean {
    return this.#trap === undefined;
  }

  /** Makes a call that gives null or false if it fails, and throws the engine's message then. */
  require(call: (exports: Exports) => Pointer): Pointer {
    const result = this.#enter(call) >>> 0;
    if (result !== 0) return result;
    const message = this.reply();
    throw new Error(message.includes("Failed to allocate") ? `${message} ${MEMORY_ADVICE}` : message);
  }

  /** Makes a call that frees something. It never throws: a trap is left for the next use to report. */
  cleanUp(call: (exports: Exports) => void): void {
    try {
      this.#enter(call);
    } catch {
      // There is nothing to free in a memory that will be dropped.
    }
  }

  /** The text that the latest call left. */
  reply(): string {
    return new TextDecoder().decode(this.memory.copyOfList(this.#exports.sardonyx_reply() >>> 0));
  }

  allocate(size: number): Pointer {
    const block = size <= MOST_BYTES ? this.#enter((exports) => exports.sardonyx_allocate(size)) >>> 0 : 0;
    if (block !== 0) return block;
    throw new Error(`Failed to allocate memory for ${size} bytes. ${MEMORY_ADVICE}`);
  }

  free(block: Pointer): void {
    this.cleanUp((exports) => {
      exports.sardonyx_free(block);
    });
  }

  /** Its models must have been closed. */
  stop(): void {
    // A browser ends a worker that sleeps inside the module only seconds later.
    this.cleanUp((exports) => {
      exports.sardonyx_stop_threads();
    });
    this.#crew.dismiss();
    setTimeout(hastenCollection, 0, this.memory.size);
  }

  #enter<T>(call: (exports: Exports) => T): T {
    if (this.#trap) throw this.#trap;
    try {
      return call(this.#exports);
    } catch (error) {
      this.#trap = failure("The engine has stopped, so its sessions must be created again", error);
      throw this.#trap;
    }
  }
}
