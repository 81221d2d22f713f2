import { refusePage } from "../downloads.ts";
import type { Download } from "../platform/types.ts";
import type { Pointer } from "./exports.ts";
import type { Instance } from "./instance.ts";

/** As `List` in native/wire.h. */
export type List = readonly [data: Pointer, size: number];

const encoder = new TextEncoder();

/** Copies things into an instance's memory, and frees them together. */
export class Arena {
  readonly #instance: Instance;
  readonly #blocks = new Set<Pointer>();

  constructor(instance: Instance) {
    this.#instance = instance;
  }

  bytes(bytes: Uint8Array): List {
    const block = this.#allocate(bytes.length);
    this.#instance.memory.bytes(block, bytes.length).set(bytes);
    return [block, bytes.length];
  }

  text(text: string): List {
    return this.bytes(encoder.encode(text));
  }

  /** A structure whose members are words. */
  struct(words: readonly number[]): Pointer {
    const block = this.#allocate(4 * words.length);
    const { data } = this.#instance.memory;
    words.forEach((word, i) => {
      data.setUint32(block + 4 * i, word, true);
    });
    return block;
  }

  /** A list of such structures. */
  list(structs: readonly (readonly number[])[]): List {
    return [this.struct(([] as number[]).concat(...structs)), structs.length];
  }

  shape(sizes: readonly number[]): List {
    return this.list(sizes.map((size) => [size % 2 ** 32, Math.floor(size / 2 ** 32)]));
  }

  /** Each chunk goes straight to its place as it arrives, so the file is never held twice. */
  async file({ size = 0, chunks }: Download): Promise<List> {
    const { memory } = this.#instance;
    const announced = this.#allocate(size);
    const surplus: Uint8Array[] = [];
    let placed = 0;
    let total = 0;
    for await (const chunk of chunks) {
      if (total === 0) refusePage(chunk);
      total += chunk.length;
      if (total <= size) {
        memory.bytes(announced + placed, chunk.length).set(chunk);
        placed = total;
      } else {
        surplus.push(new Uint8Array(chunk));
        // This fails, and so ends a download that no memory could hold.
        if (total >= 2 ** 32) this.#allocate(total);
      }
    }
    if (placed === total) return [announced, total];

    const whole = this.#allocate(total);
    let end = whole;
    for (const part of [memory.bytes(announced, placed), ...surplus]) {
      memory.bytes(end, part.length).set(part);
      end += part.length;
    }
    this.#blocks.delete(announced);
    this.#instance.free(announced);
    return [whole, total];
  }

  free(): void {
    for (const block of this.#blocks) this.#instance.free(block);
    this.#blocks.clear();
  }

  #allocate(size: number): Pointer {
    const block = this.#instance.allocate(size);
    this.#blocks.add(block);
    return block;
  }
}
