// Prints what a model gives for a row of ones. It releases nothing, and must end all the same.
// Arguments: import|require THREADS MODEL

import { createRequire } from "node:module";
import { argv } from "node:process";

const [way, threads, model = ""] = argv.slice(2);
/** @type {unknown} */
const module =
  way === "import" ? await import("onnxruntime-web") : createRequire(import.meta.url)("onnxruntime-web");
const ort = /** @type {typeof import("onnxruntime-web")} */ (module);

ort.env.wasm.numThreads = Number(threads);
const session = await ort.InferenceSession.create(model);
const { y } = await session.run({ x: new ort.Tensor(new Float32Array(64).fill(1), [1, 64]) });
const used = (await ort.inspect(session)).threads;
console.log(JSON.stringify({ y: Array.from(/** @type {Float32Array} */ (y?.data)), threads: used }));
