// What a user of transformers.js writes. Nothing here knows which runtime is installed.

import { env, pipeline } from "@huggingface/transformers";

env.allowRemoteModels = false;
env.allowLocalModels = true;
env.localModelPath = "/models/";
env.useBrowserCache = false;

/** For Microsoft's runtime, whose files otherwise come from a CDN. Its default build lacks a 4-bit Gather. */
export function serveRuntimeFrom(folder: string): void {
  env.backends.onnx.wasm.wasmPaths = {
    mjs: `${folder}ort-wasm-simd-threaded.mjs`,
    wasm: `${folder}ort-wasm-simd-threaded.wasm`,
  };
}

export async function embed(model: string, options: object, sentences: string[]): Promise<number[][]> {
  const extract = await pipeline("feature-extraction", model, options);
  const embeddings = await extract(sentences, { pooling: "mean", normalize: true });
  await extract.dispose();
  return embeddings.tolist();
}

export async function generate(
  model: string,
  options: object,
  prompt: string,
  tokens: number,
): Promise<string> {
  const complete = await pipeline("text-generation", model, options);
  const [{ generated_text: text }] = await complete(prompt, { max_new_tokens: tokens, do_sample: false });
  await complete.dispose();
  return text;
}
