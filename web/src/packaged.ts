// Where the package's own files are. Bundlers know `new URL(literal, import.meta.url)`, and take them along.

import type { Simd } from "./types.ts";

/** Both are set by ../build.js. */
declare const FOR_NODE: boolean;
declare const WORKER_SOURCE: string;

export const WASM_NAMES = { fixed: "sardonyx.wasm", relaxed: "sardonyx-relaxed.wasm" } as const;

/** A script has no neighbours if it is a blob, or if its bundler has dropped `import.meta`. */
function beside(locate: () => URL): string[] {
  try {
    return [locate().href];
  } catch {
    return [];
  }
}

/** In the order in which to try them. There may be none. */
export function packagedWasm(simd: Simd): string[] {
  const [href] = beside(() =>
    simd === "relaxed"
      ? new URL("./sardonyx-relaxed.wasm", import.meta.url)
      : new URL("./sardonyx.wasm", import.meta.url),
  );
  if (href === undefined) return [];
  // Before version 8, Vite's development server moves the script to this folder, and leaves its files behind.
  const [modules, moved] = href.split(/\/\.vite\/deps[^/]*\//);
  if (moved === undefined) return [href];
  return ["onnxruntime-web", "sardonyx-web"].map(
    (name) => `${modules ?? ""}/${name}/dist/${WASM_NAMES[simd]}`,
  );
}

let workerBlob: string | undefined;

/** A blob needs no download and no bundler's help, and works from any origin. The file is for where it is banned. */
export function workerScripts(): string[] {
  if (FOR_NODE) return [new URL("./sardonyx-worker.node.cjs", import.meta.url).href];
  workerBlob ??= URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
  return [workerBlob, ...beside(() => new URL("./sardonyx-worker.js", import.meta.url))];
}
