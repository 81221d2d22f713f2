// A loaded model as a session sees it, on this thread or behind a proxy. All here can be sent to a worker.

import type { FileSource } from "./downloads.ts";
import type { Simd } from "./types.ts";

export interface LoadRequest {
  readonly model: FileSource;
  /** By the names that the model has for them. */
  readonly dataFiles: readonly (readonly [string, FileSource])[];
  readonly config: readonly (readonly [string, string])[];
  readonly dimensions: readonly (readonly [string, string])[];
  readonly logId: string;
  readonly logLevel: number;
  readonly optimization: number;
  readonly profiles: boolean;
  /** The caller's included. */
  readonly threads: number;
  readonly workerScripts: readonly string[];
}

export interface ValueInfo {
  readonly name: string;
  /** In ONNX's notation, such as "tensor(float)". */
  readonly kind: string;
  readonly elementType: number;
  readonly shape: readonly (number | string)[];
}

export interface ModelInterface {
  readonly inputs: readonly ValueInfo[];
  /** Inputs that have a default. Their positions follow those of `inputs`. */
  readonly initializers: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
}

/** As `WireTensor` in native/wire.h. */
export interface WireTensor {
  readonly position: number;
  readonly type: number;
  readonly shape: readonly number[];
  readonly elements: Uint8Array;
}

export interface RunRequest {
  readonly inputs: readonly WireTensor[];
  readonly outputs: readonly number[];
  readonly releasesMemory: boolean;
}

export interface ModelState {
  readonly threads: number;
  /** Why the threads that were asked for did not start. */
  readonly threadFailure: string | undefined;
  readonly simd: Simd;
  readonly memoryBytes: number;
}

/** Calls take effect in the order in which they are made. */
export interface Model {
  readonly interface: ModelInterface;
  /** Has read the inputs by the time that it returns. */
  run(request: RunRequest): WireTensor[] | Promise<WireTensor[]>;
  state(): ModelState | Promise<ModelState>;
  /** The trace in JSON, or "" if profiling is off. */
  endProfiling(): string | Promise<string>;
  release(): void | Promise<void>;
}
