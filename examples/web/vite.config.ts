import { fileURLToPath } from "node:url";

import { defineConfig, type Plugin } from "vite";

const built = (name: string) => fileURLToPath(new URL(`../../build/web/${name}`, import.meta.url));

/** Vite takes a file of an unknown type for text and compresses it, which is slow and hides its length. */
const binaryModels: Plugin = {
  name: "binary-models",
  configurePreviewServer({ middlewares }) {
    middlewares.use("/model/onnx", (_request, response, next) => {
      response.setHeader("Content-Type", "application/octet-stream");
      next();
    });
  },
};

export default defineConfig({
  plugins: [binaryModels],
  appType: "mpa", // A missing model is a 404, not the page again.
  base: "./",
  // A project of your own installs the package, and needs no alias.
  resolve: { alias: { "sardonyx-web": built("package/dist/ort.mjs") } },
  publicDir: built("example/public"),
  build: { outDir: built("example/site"), emptyOutDir: true },
  server: {
    host: "127.0.0.1",
    // Browsers allow threads only on a page that has these two headers.
    headers: { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" },
  },
});
