// One contender's part of the benchmark.

import { decode, encode } from "./tensors.js";

/** @type {() => Promise<import("onnxruntime-common").InferenceSession.ReturnType>} */
let run;

/**
 * Goes from an empty page to the first result, and gives the seconds since the start at the end of each step.
 *
 * @param {string} entry The URL of the runtime's module.
 * @param {Partial<import("onnxruntime-common").Env.WebAssemblyFlags>} flags
 * @param {string} model
 * @param {Record<string, import("./tensors.js").Encoded>} inputs
 */
export async function start(entry, flags, model, inputs) {
  const began = performance.now();
  const seconds = () => (performance.now() - began) / 1000;

  /** @type {unknown} */
  const module = await import(entry);
  const ort = /** @type {import("./tensors.js").Runtime} */ (module);
  Object.assign(ort.env.wasm, flags);
  const session = await ort.InferenceSession.create(model, {
    executionProviders: ["wasm"],
    graphOptimizationLevel: "all",
  });
  const created = seconds();
  const feed = decode(ort, inputs);
  run = () => session.run(feed);
  const outputs = await run();
  const finished = seconds();

  // Only Sardonyx has `inspect`. The peer lowers the flag instead.
  const { inspect } = /** @type {Partial<typeof import("sardonyx-web")>} */ (module);
  if ((inspect ? (await inspect(session)).threads : ort.env.wasm.numThreads) !== flags.numThreads) {
    throw new Error(`${entry} could not have the threads that it was asked to use.`);
  }
  return { created, finished, outputs: encode(outputs) };
}

/**
 * The seconds that each call takes, for at least one call and `seconds` in all.
 *
 * @param {number} seconds
 */
export async function time(seconds) {
  const calls = [];
  const end = performance.now() + seconds * 1000;
  do {
    const before = performance.now();
    await run();
    calls.push((performance.now() - before) / 1000);
  } while (performance.now() < end);
  return calls;
}
