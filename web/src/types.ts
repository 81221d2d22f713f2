/** Which of the two .wasm files: "relaxed" also has the fused multiply-add and the 8-bit dot product. */
export type Simd = "fixed" | "relaxed";

export interface SessionFacts {
  /** Those that work on one run, the caller's included. */
  readonly threads: number;
  /** The cause, if there is only one. */
  readonly whyOneThread: string | undefined;
  readonly simd: Simd;
  /** The size of the WebAssembly memory that the session lives in, which small models share. */
  readonly memoryBytes: number;
}

/** An event of a Chrome trace. Times are in microseconds. */
export interface TraceEvent {
  /** "Node" or "Session". */
  readonly cat: string;
  readonly name: string;
  readonly ts: number;
  readonly dur: number;
  /** A node's has its `op_name`, and its inputs' and outputs' shapes. */
  readonly args: Readonly<Record<string, unknown>>;
}
