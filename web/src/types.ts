export interface SessionFacts {
  /** Those that work on one run, the caller's included. */
  readonly threads: number;
  /** The cause, if there is only one. */
  readonly whyOneThread: string | undefined;
  /** What the browser and `env.wasm.simd` allow, and so which of the package's two .wasm files runs. */
  readonly simd: "fixed" | "relaxed";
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
