// Finds the engine's .wasm file and compiles it, once for all sessions.

import type { Env } from "onnxruntime-common";

import { platform } from "#platform";

import { fetchFile, nameOf, refusePage } from "./downloads.ts";
import { failure, messageOf } from "./errors.ts";
import type { Warn } from "./log.ts";
import { packagedWasm, WASM_NAMES } from "./packaged.ts";
import type { Simd } from "./types.ts";

/** A module of one function, which takes a vector and runs these instructions. */
function isValid(...instructions: number[]): boolean {
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const type = [1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b];
  const body = [0, ...instructions, 0x0b];
  return WebAssembly.validate(
    new Uint8Array([...header, ...type, 3, 2, 1, 0, 10, body.length + 2, 1, body.length, ...body]),
  );
}

const GET_VECTOR = [0x20, 0];
const RELAXED_MULTIPLY_ADD = [0xfd, 0x85, 2];

function chooseSimd({ simd }: Env.WebAssemblyFlags): Simd {
  if (![undefined, true, false, "fixed", "relaxed"].includes(simd)) {
    throw new TypeError(`env.wasm.simd is '${String(simd)}', but must be true, 'fixed' or 'relaxed'.`);
  }
  if (!isValid(...GET_VECTOR)) {
    throw new Error("Sardonyx needs WebAssembly with SIMD: Chrome 95, Firefox 100, Safari 16.4 or later.");
  }
  if (simd === "fixed" || simd === false) return "fixed";
  if (isValid(...GET_VECTOR, ...GET_VECTOR, ...GET_VECTOR, ...RELAXED_MULTIPLY_ADD)) return "relaxed";
  if (simd === "relaxed") throw new Error("env.wasm.simd is 'relaxed', but relaxed SIMD is missing here.");
  return "fixed";
}

/** A sound module that is not this engine, such as Microsoft's. */
class ForeignModule extends Error {}

async function compileBytes(bytes: Uint8Array): Promise<WebAssembly.Module> {
  refusePage(bytes);
  return WebAssembly.compile(new Uint8Array(bytes));
}

async function compileUrl(url: string, warn: Warn): Promise<WebAssembly.Module> {
  // Nothing is awaited before the request, so it is ahead of the models, which hold connections until it is done.
  const file = platform.openFile(url);
  if (file) {
    const chunks: BlobPart[] = [];
    for await (const chunk of (await file).chunks) chunks.push(new Uint8Array(chunk));
    return compileBytes(new Uint8Array(await new Blob(chunks).arrayBuffer()));
  }
  const response = await fetchFile(url);
  const type = response.headers.get("Content-Type");
  if (type === "application/wasm") return WebAssembly.compileStreaming(response);
  const module = await compileBytes(new Uint8Array(await response.arrayBuffer()));
  warn(
    `${nameOf(url)} has the MIME type '${type ?? ""}', so it cannot be compiled while it downloads. ` +
      "Serve it as 'application/wasm'.",
  );
  return module;
}

async function compile(source: string | Uint8Array, warn: Warn): Promise<WebAssembly.Module> {
  const compiling = typeof source === "string" ? compileUrl(source, warn) : compileBytes(source);
  const module = await compiling.catch((error: unknown) => {
    throw failure(`Cannot load Sardonyx's .wasm file from ${nameOf(source)}`, error);
  });
  if (WebAssembly.Module.exports(module).some(({ name }) => name === "sardonyx_open")) return module;
  throw new ForeignModule(`The .wasm file from ${nameOf(source)} is not Sardonyx's`);
}

async function compilePackaged(simd: Simd, warn: Warn): Promise<WebAssembly.Module> {
  let problem: unknown;
  for (const url of packagedWasm(simd)) {
    try {
      return await compile(url, warn);
    } catch (error) {
      problem ??= error;
    }
  }
  const remedy = "Serve the package's dist/*.wasm, and set env.wasm.wasmPaths to their folder.";
  const reason = problem ? messageOf(problem) : "Sardonyx's script cannot tell its own URL";
  throw new Error(`${reason}. ${remedy}`, { cause: problem });
}

/** What a site has set in place of the package's own file. */
interface Choice {
  readonly source: string | ArrayBufferLike | Uint8Array;
  /** A folder may have been meant for Microsoft's files, and so may lack ours. */
  readonly isInFolder: boolean;
}

/** Where CDNs keep Microsoft's files: in a version of its package, or of one that ships them again. */
const MICROSOFT_FOLDER =
  /^(https?:)?\/\/.*\/(onnxruntime-web|@(huggingface|xenova)\/transformers)(@|\/(dist\/|\d))/;
const MICROSOFT_FILE = /(^|\/)ort-(training-)?wasm[^/]*$/;

function choiceIn(
  { wasmBinary, wasmPaths }: Env.WebAssemblyFlags,
  simd: Simd,
  warn: Warn,
): Choice | undefined {
  if (wasmBinary) return { source: wasmBinary, isInFolder: false };
  const isInFolder = typeof wasmPaths === "string";
  const path = isInFolder ? wasmPaths : wasmPaths?.wasm?.toString();
  if (!path) return undefined;
  if (MICROSOFT_FILE.test(path) || (isInFolder && MICROSOFT_FOLDER.test(path))) {
    warn(`env.wasm.wasmPaths names Microsoft's files, '${path}', so Sardonyx uses its own instead.`);
    return undefined;
  }
  const file = isInFolder ? path.replace(/\/?$/, `/${WASM_NAMES[simd]}`) : path;
  return { source: platform.resolve(file), isInFolder };
}

async function compileChoice(
  choice: Choice | undefined,
  simd: Simd,
  warn: Warn,
): Promise<WebAssembly.Module> {
  if (choice) {
    const { source, isInFolder } = choice;
    try {
      return await compile(
        typeof source === "string" || source instanceof Uint8Array ? source : new Uint8Array(source),
        warn,
      );
    } catch (error) {
      if (!isInFolder && !(error instanceof ForeignModule)) throw error;
      const module = await compilePackaged(simd, warn).catch(() => {
        throw error;
      });
      warn(`${messageOf(error)}. The package's own is used instead.`);
      return module;
    }
  }
  return compilePackaged(simd, warn);
}

let latest: { source: unknown; simd: Simd; module: Promise<WebAssembly.Module> } | undefined;

/** The same promise for as long as the settings stay the same, unless it fails. */
export function engineModule(flags: Env.WebAssemblyFlags, warn: Warn): Promise<WebAssembly.Module> {
  const simd = chooseSimd(flags);
  const choice = choiceIn(flags, simd, warn);
  if (latest?.simd === simd && latest.source === choice?.source) return latest.module;
  const module = withinTime(compileChoice(choice, simd, warn), flags.initTimeout ?? 0);
  latest = { source: choice?.source, simd, module };
  module.catch(() => {
    if (latest?.module === module) latest = undefined;
  });
  return module;
}

function withinTime<T>(work: Promise<T>, milliseconds: number): Promise<T> {
  if (!(milliseconds > 0)) return work;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new Error(`The .wasm file did not load within env.wasm.initTimeout, ${milliseconds} ms.`));
    }, milliseconds);
    work.then(resolve, reject).finally(() => {
      clearTimeout(timer);
    });
  });
}
