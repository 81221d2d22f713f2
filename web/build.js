// node build.js BUILD: lays the package out in BUILD/package, from these sources and the engine's build.

import { cp, readFile, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { argv } from "node:process";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

import manifest from "./package.json" with { type: "json" };

const here = fileURLToPath(new URL(".", import.meta.url));
const engineBuild = resolve(argv[2] ?? "build/web");
const root = join(engineBuild, "package");
const dist = join(root, "dist");

/**
 * @param {string} entry
 * @param {string} name
 * @param {import("esbuild").BuildOptions} options
 */
async function bundle(entry, name, options) {
  const define = { FOR_NODE: String(options.platform === "node"), ...options.define };
  const common = {
    bundle: true,
    minifySyntax: true,
    target: "es2022",
    logLevel: /** @type {const} */ ("warning"),
  };
  await build({
    ...common,
    entryPoints: [join(here, "src", entry)],
    outfile: join(dist, name),
    ...options,
    define,
  });
}

/**
 * Neither a plain script nor CommonJS has `import.meta`.
 * @param {string} expression
 */
function ownUrl(expression) {
  return {
    define: { "import.meta.url": "ownUrl" },
    banner: { js: `"use strict"; { const ownUrl = ${expression};` },
  };
}

async function bundleForBrowsers() {
  await bundle("worker.ts", "sardonyx-worker.js", { format: "iife", minify: true });
  const define = { WORKER_SOURCE: JSON.stringify(await readFile(join(dist, "sardonyx-worker.js"), "utf8")) };
  const script = ownUrl("globalThis.document?.currentScript?.src || location.href");
  await Promise.all([
    // Under a bundler, clients must see the same onnxruntime-common as the package does.
    bundle("index.ts", "ort.mjs", { format: "esm", define, external: ["onnxruntime-common"] }),
    bundle("index.ts", "ort.min.mjs", { format: "esm", define, minify: true }),
    bundle("index.ts", "ort.min.js", {
      format: "iife",
      globalName: "ort",
      minify: true,
      define: { ...define, ...script.define },
      banner: script.banner,
      footer: { js: 'if (typeof module === "object") module.exports = ort; }' },
    }),
  ]);
}

async function bundleForNode() {
  const node = { platform: /** @type {const} */ ("node"), external: ["onnxruntime-common"] };
  const script = ownUrl('require("node:url").pathToFileURL(__filename).href');
  await Promise.all([
    bundle("worker.ts", "sardonyx-worker.node.cjs", { ...node, format: "cjs" }),
    bundle("index.ts", "ort.node.mjs", { ...node, format: "esm" }),
    bundle("index.ts", "ort.node.cjs", { ...node, ...script, format: "cjs", footer: { js: "}" } }),
  ]);
}

/** Every path that onnxruntime-web exports leads to the one engine. */
function exportedPaths() {
  const entry = {
    types: "./dist/types/index.d.ts",
    node: { import: "./dist/ort.node.mjs", require: "./dist/ort.node.cjs" },
    import: "./dist/ort.mjs",
    // Bundlers take this for `require` too, so a program has one copy, and the .wasm files come along.
    module: "./dist/ort.mjs",
    default: "./dist/ort.min.js",
  };
  const flavours = ["", ".jsep", ".jspi", ".asyncify"].map((flavour) => `./ort-wasm-simd-threaded${flavour}`);
  return {
    ...Object.fromEntries(
      [".", "./all", "./wasm", "./webgl", "./webgpu", "./jspi"].map((path) => [path, entry]),
    ),
    ...Object.fromEntries(flavours.map((path) => [`${path}.wasm`, "./dist/sardonyx.wasm"])),
    ...Object.fromEntries(flavours.map((path) => [`${path}.mjs`, "./dist/sardonyx-worker.js"])),
    "./dist/*": "./dist/*",
    "./package.json": "./package.json",
  };
}

async function writeManifest() {
  const published = {
    ...manifest,
    imports: undefined,
    // With "module", ort.min.js would give `require` nothing.
    type: undefined,
    main: "dist/ort.node.cjs",
    browser: "dist/ort.min.js",
    unpkg: "dist/ort.min.js",
    jsdelivr: "dist/ort.min.js",
    types: "dist/types/index.d.ts",
    exports: exportedPaths(),
  };
  await writeFile(join(root, "package.json"), `${JSON.stringify(published, null, 2)}\n`);
}

await rm(root, { recursive: true, force: true });
await Promise.all([bundleForBrowsers(), bundleForNode()]);
await Promise.all([
  writeManifest(),
  ...["sardonyx.wasm", "sardonyx-relaxed.wasm"].map((name) =>
    cp(join(engineBuild, "web", name), join(dist, name)),
  ),
  ...["index.d.ts", "types.d.ts"].map((name) =>
    cp(join(engineBuild, "types/src", name), join(dist, "types", name)),
  ),
  cp(join(here, "README.md"), join(root, "README.md")),
  cp(join(here, "../LICENSE"), join(root, "LICENSE")),
]);
// onnxruntime-common is bundled for pages, and its package has no licence file to copy.
for (const folder of [join(engineBuild, "licenses/engine"), join(here, "licenses")]) {
  await cp(folder, join(root, "licenses"), { recursive: true });
}
