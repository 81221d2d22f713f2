// The package's interface, for tests that call it from Python.

import { decode, encode } from "../../../bench/web/page/tensors.js";

/** @typedef {Parameters<typeof decode>[1]} Tensors */
/** @typedef {string | { base64: string, as?: string }} Source */

/** @type {typeof import("sardonyx-web")} */
let ort;
/** @type {import("sardonyx-web").InferenceSession[]} */
const sessions = [];

/** @param {number} number */
function session(number) {
  const found = sessions[number];
  if (!found) throw new Error(`There is no session ${String(number)}.`);
  return found;
}

/** @param {Source} source */
function materialize(source) {
  if (typeof source === "string") return source;
  const bytes = Uint8Array.fromBase64(source.base64);
  if (source.as === "ArrayBuffer") return bytes.buffer;
  if (source.as === "Blob") return new Blob([bytes]);
  if (source.as === "view") return new Uint8Array([255, 255, 255, ...bytes, 255]).subarray(3, -1);
  return bytes;
}

/**
 * @param {string} entry
 * @param {object} flags
 */
export async function load(entry, flags) {
  /** @type {unknown} */
  const module = await import(entry);
  ort = /** @type {typeof ort} */ (module);
  Object.assign(ort.env.wasm, flags);
}

/**
 * @param {Source} source
 * @param {{ externalData?: (string | { path: string, data: Source })[] }} options
 */
export async function create(source, options) {
  const externalData = (options.externalData ?? []).map((file) =>
    typeof file === "string" ? file : { path: file.path, data: materialize(file.data) },
  );
  const model = /** @type {Uint8Array} */ (materialize(source));
  const created = await ort.InferenceSession.create(model, { ...options, externalData });
  return { number: sessions.push(created) - 1, inputs: created.inputNames, outputs: created.outputNames };
}

/**
 * @param {number} number
 * @param {Tensors} feed
 */
export async function run(number, feed) {
  return encode(await session(number).run(decode(ort, feed)));
}

/**
 * Starts all runs before it awaits any, and reads no result until the last is there.
 *
 * @param {number} number
 * @param {Tensors[]} feeds
 */
export async function runTogether(number, feeds) {
  const results = await Promise.all(feeds.map((feed) => session(number).run(decode(ort, feed))));
  return results.map(encode);
}

/**
 * A session's whole life at each level, in one call, since a call takes longer than a small model does.
 *
 * @param {Source} source
 * @param {("all" | "disabled")[]} levels
 * @param {Tensors} inputs By their positions, as are the results.
 */
export async function runAtLevels(source, levels, inputs) {
  const results = [];
  for (const graphOptimizationLevel of levels) {
    const model = /** @type {Uint8Array} */ (materialize(source));
    const created = await ort.InferenceSession.create(model, { graphOptimizationLevel });
    try {
      const feed = Object.fromEntries(Object.values(inputs).map((x, i) => [created.inputNames[i] ?? "", x]));
      const outputs = encode(await created.run(decode(ort, feed)));
      results.push(Object.fromEntries(created.outputNames.map((name, i) => [i, outputs[name]])));
    } finally {
      await created.release();
    }
  }
  return results;
}

/**
 * Creates, runs and releases a session again and again, and counts the rounds in which a step failed.
 *
 * @param {string} url
 * @param {number} length Of the input `x`.
 * @param {number} rounds
 */
export async function churn(url, length, rounds) {
  let failures = 0;
  for (let round = 0; round < rounds; round++) {
    let created;
    try {
      created = await ort.InferenceSession.create(url);
      await created.run({ x: new ort.Tensor(new Float32Array(length)) });
    } catch {
      failures++;
    }
    await created?.release();
  }
  return failures;
}

/** @param {number} number */
export function inspect(number) {
  return ort.inspect(session(number));
}

/** @param {number} number */
export function release(number) {
  return session(number).release();
}
