import { failure } from "../errors.ts";
import type { Pointer } from "./exports.ts";

const PAGE_BYTES = 1 << 16;
/** As ../../CMakeLists.txt links the module. */
const INITIAL_PAGES = 256;
/** A page short of 4 GB, so that the end of a block is an address too. Phones refuse to reserve that much. */
const MOST_PAGES = [65535, 32768, 16384, 8192, 4096];

export const MOST_BYTES = 65535 * PAGE_BYTES;

/** Browsers allow a shared memory on any page. What takes isolation is to send it to a worker. */
export function createMemory(): WebAssembly.Memory {
  let problem: unknown;
  for (const maximum of MOST_PAGES) {
    try {
      return new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared: true });
    } catch (error) {
      problem = error;
    }
  }
  throw failure("There is no memory for another session. Release those that are no longer needed", problem);
}

/** Grows it to at least that size, and says whether it could. */
export function growMemory(memory: WebAssembly.Memory, bytes: number): boolean {
  // Another thread may have grown it, which `buffer` does not show at once.
  const pages = memory.grow(0);
  const missing = Math.ceil(bytes / PAGE_BYTES) - pages;
  if (missing <= 0) return true;
  // Each growth interrupts every thread, and pages that are never touched cost nothing.
  const ahead = Math.min(pages >> 2, 1024);
  return [missing + ahead, missing].some((step) => {
    try {
      memory.grow(step);
      return true;
    } catch {
      return false;
    }
  });
}

/**
 * A shared memory goes back to the system when it is collected, but counts for nothing when the collector
 * decides whether to run. A buffer of the same size does count, and takes no memory while it is untouched.
 */
export function hastenCollection(bytes: number): void {
  try {
    Reflect.construct(ArrayBuffer, [Math.min(bytes, 1 << 30)]);
  } catch {
    // The collector has then run already.
  }
}

/** Reads and writes a memory that may grow at any call. */
export class MemoryView {
  readonly #memory: WebAssembly.Memory;
  #data: DataView;

  constructor(memory: WebAssembly.Memory) {
    this.#memory = memory;
    this.#data = new DataView(memory.buffer);
  }

  get size(): number {
    return this.#memory.buffer.byteLength;
  }

  /** Good until the next call into the module. */
  get data(): DataView {
    const { buffer } = this.#memory;
    if (this.#data.buffer !== buffer) this.#data = new DataView(buffer);
    return this.#data;
  }

  bytes(start: Pointer, length: number): Uint8Array {
    return new Uint8Array(this.#memory.buffer, start, length);
  }

  word(address: Pointer): number {
    return this.data.getUint32(address, true);
  }

  /** A copy of the bytes that the pointer and the length at this address stand for. */
  copyOfList(address: Pointer): Uint8Array {
    return this.bytes(this.word(address), this.word(address + 4)).slice();
  }
}
