// A model in an instance on this thread. The structures are those of native/wire.h.

import { download, type FileSource, mostBytesOf, nameOf } from "../downloads.ts";
import { failure } from "../errors.ts";
import type { LoadRequest, Model, ModelInterface, ModelState, RunRequest, WireTensor } from "../model.ts";
import type { Download } from "../platform/types.ts";
import { Arena, type List } from "./arena.ts";
import type { Pointer } from "./exports.ts";
import { type Lease, leaseInstance } from "./leases.ts";
import type { MemoryView } from "./memory.ts";

const TENSOR_BYTES = 6 * 4;

function readTensor(memory: MemoryView, address: Pointer): WireTensor {
  const shape: number[] = [];
  const sizes = memory.word(address + 8);
  for (let axis = 0, rank = memory.word(address + 12); axis < rank; axis++) {
    shape.push(memory.word(sizes + 8 * axis) + memory.word(sizes + 8 * axis + 4) * 2 ** 32);
  }
  return {
    position: memory.word(address),
    type: memory.word(address + 4),
    shape,
    elements: memory.copyOfList(address + 16),
  };
}

async function copyFile(arena: Arena, source: FileSource, file: Download): Promise<List> {
  try {
    return await arena.file(file);
  } catch (error) {
    throw failure(`Cannot load ${nameOf(source)}`, error);
  }
}

/**
 * Each is read as soon as it answers. A browser has six connections to a server, and a response that nobody
 * reads keeps its own, so a seventh might never come.
 */
async function copyDataFiles(
  arena: Arena,
  files: LoadRequest["dataFiles"],
  downloads: AbortController,
): Promise<number[][]> {
  const copies = files.map(async ([name, source]) => {
    const content = await copyFile(arena, source, await download(source, downloads.signal));
    return [...arena.text(name), ...content];
  });
  try {
    return await Promise.all(copies);
  } catch (error) {
    // None may still be writing when the arena is freed.
    downloads.abort();
    await Promise.allSettled(copies);
    throw error;
  }
}

function writeRequest(arena: Arena, request: LoadRequest, model: List, dataFiles: number[][]): Pointer {
  const entries = (pairs: LoadRequest["config"]): List =>
    arena.list(pairs.map(([key, value]) => [...arena.text(key), ...arena.text(value)]));
  return arena.struct([
    ...model,
    ...arena.list(dataFiles),
    ...entries(request.config),
    ...entries(request.dimensions),
    ...arena.text(request.logId),
    request.logLevel,
    request.optimization,
    Number(request.profiles),
  ]);
}

export class LocalModel implements Model {
  readonly interface: ModelInterface;
  readonly #lease: Lease;
  /** Holds the model's file. */
  readonly #lasting: Arena;
  readonly #handle: Pointer;

  /** The model is asked for at once, while the module is still on its way. */
  static async load(request: LoadRequest, module: Promise<WebAssembly.Module>): Promise<LocalModel> {
    const downloads = new AbortController();
    try {
      const model = await download(request.model, downloads.signal);
      const size = request.dataFiles.reduce(
        (sum, [, file]) => sum + mostBytesOf(file),
        model.size ?? Infinity,
      );
      const lease = await leaseInstance(module, request.threads, request.workerScripts, size);
      const { instance } = lease;
      const lasting = new Arena(instance);
      const passing = new Arena(instance);
      try {
        const bytes = await copyFile(lasting, request.model, model);
        const dataFiles = await copyDataFiles(passing, request.dataFiles, downloads);
        const wire = writeRequest(passing, request, bytes, dataFiles);
        const handle = instance.require((exports) => exports.sardonyx_open(wire));
        return new LocalModel(lease, lasting, handle, JSON.parse(instance.reply()) as ModelInterface);
      } catch (error) {
        lasting.free();
        lease.end();
        throw error;
      } finally {
        passing.free();
      }
    } catch (error) {
      downloads.abort();
      throw error;
    }
  }

  private constructor(lease: Lease, lasting: Arena, handle: Pointer, described: ModelInterface) {
    this.interface = described;
    this.#lease = lease;
    this.#lasting = lasting;
    this.#handle = handle;
  }

  run({ inputs, outputs, releasesMemory }: RunRequest): WireTensor[] {
    const { instance } = this.#lease;
    const arena = new Arena(instance);
    try {
      const tensors = inputs.map(({ position, type, shape, elements }) => {
        return [position, type, ...arena.shape(shape), ...arena.bytes(elements)];
      });
      const wire = arena.struct([
        ...arena.list(tensors),
        arena.struct(outputs),
        outputs.length,
        Number(releasesMemory),
      ]);
      const results = instance.require((exports) => exports.sardonyx_run(this.#handle, wire));
      return outputs.map((_, i) => readTensor(instance.memory, results + i * TENSOR_BYTES));
    } finally {
      instance.cleanUp((exports) => {
        exports.sardonyx_end_run(this.#handle);
      });
      arena.free();
    }
  }

  state(): ModelState {
    const { threads, threadFailure, simd, memory } = this.#lease.instance;
    return { threads, threadFailure, simd, memoryBytes: memory.size };
  }

  endProfiling(): string {
    const { instance } = this.#lease;
    instance.require((exports) => exports.sardonyx_end_profiling(this.#handle));
    return instance.reply();
  }

  release(): void {
    this.#lease.instance.cleanUp((exports) => {
      exports.sardonyx_close(this.#handle);
    });
    this.#lasting.free();
    this.#lease.end();
  }
}
