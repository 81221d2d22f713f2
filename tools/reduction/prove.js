// What prove.cc does, on a .wasm file and through the npm package.
//
//   node prove.js PACKAGE_ENTRY WASM DATA_FILES_AS_JSON MODEL TRACE_PREFIX load|run [NAME SIZES FILE]...

import { readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import process from "node:process";
import { pathToFileURL } from "node:url";

/** @import * as Package from "sardonyx-web" */

const [entry = "", wasm = "", dataFiles = "", model = "", tracePrefix = "", action, ...inputs] =
  process.argv.slice(2);
const ort = await /** @type {Promise<typeof Package>} */ (import(pathToFileURL(entry).href));

/** The engine's names for the types that JavaScript names otherwise. */
const ENGINE_TYPES = new Map([
  ["float32", "float"],
  ["float64", "double"],
  ["int4", "uint8"],
  ["uint4", "uint8"],
]);

/**
 * @param {Package.Tensor.Type} type
 * @param {number[]} shape
 * @param {Buffer} bytes
 */
function tensorOf(type, shape, bytes) {
  if (type === "string") return new ort.Tensor(type, bytes.toString().split("\0").slice(0, -1), shape);
  const empty = type === "float16" ? new Uint16Array() : new ort.Tensor(type, [], [0]).data;
  const Elements = /** @type {new (buffer: ArrayBuffer) => Package.Tensor.DataType} */ (empty.constructor);
  return new ort.Tensor(type, new Elements(new Uint8Array(bytes).buffer), shape);
}

/** @param {Package.Tensor} tensor */
function writeTensor({ type, dims, data }) {
  const bytes = Array.isArray(data)
    ? Buffer.from(data.map((text) => `${text}\0`).join(""))
    : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  const shape = type.endsWith("int4") ? [bytes.length] : dims; // Those stay packed.
  process.stdout.write(`${[ENGINE_TYPES.get(type) ?? type, bytes.length, ...shape].join(" ")}\n`);
  process.stdout.write(bytes);
}

/** @param {Package.InferenceSession} session */
async function run(session) {
  /** @type {Record<string, Package.Tensor>} */
  const feeds = {};
  for (let i = 0; i < inputs.length; i += 3) {
    const [name = "", sizes = "", file = ""] = inputs.slice(i);
    const input = session.inputMetadata.find((metadata) => metadata.name === name);
    if (!input?.isTensor) throw new Error(`The model has no tensor input named '${name}'.`);
    feeds[name] = tensorOf(input.type, sizes.split(" ").filter(Boolean).map(Number), await readFile(file));
  }
  const tensors = session.outputMetadata.filter(({ isTensor }) => isTensor).map(({ name }) => name);
  Object.values(await session.run(feeds, tensors)).forEach(writeTensor);
}

try {
  ort.env.wasm.wasmBinary = await readFile(wasm);
  const paths = /** @type {(text: string) => string[]} */ (JSON.parse)(dataFiles);
  const session = await ort.InferenceSession.create(model, {
    enableProfiling: true,
    externalData: paths.map((path) => ({ path, data: join(dirname(model), path) })),
  });
  if (action === "run") await run(session);
  await writeFile(`${tracePrefix}.json`, JSON.stringify(await ort.takeProfile(session)));
  await session.release();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
