import { Tokenizer } from "@huggingface/tokenizers";
import * as ort from "sardonyx-web";

import { download, type OnProgress } from "./download.ts";

/** The length of the texts that the model was made for. */
const MOST_TOKENS = 256;

// The model runs in a worker, so typing never waits for it.
ort.env.wasm.proxy = true;
ort.env.wasm.numThreads = Math.min(navigator.hardwareConcurrency, 4);

/** Turns a text into a vector of unit length, so that a dot product is a cosine. */
export class Embedder {
  readonly session: ort.InferenceSession;
  readonly #tokenizer: Tokenizer;

  private constructor(tokenizer: Tokenizer, session: ort.InferenceSession) {
    this.#tokenizer = tokenizer;
    this.session = session;
  }

  static async load(folder: string, signal: AbortSignal, onProgress: OnProgress): Promise<Embedder> {
    const json = async (name: string) =>
      (await (await download(`${folder}/${name}`, signal)).json()) as object;
    const [vocabulary, config, model] = await Promise.all([
      json("tokenizer.json"),
      json("tokenizer_config.json"),
      download(`${folder}/onnx/model_quantized.onnx`, signal, onProgress).then((file) => file.arrayBuffer()),
    ]);
    return new Embedder(new Tokenizer(vocabulary, config), await ort.InferenceSession.create(model));
  }

  async embed(text: string): Promise<Float32Array> {
    const { ids } = this.#tokenizer.encode(text);
    ids.splice(MOST_TOKENS - 1, ids.length - MOST_TOKENS); // The closing token stays.
    const row = (values: number[]) => new ort.Tensor("int64", values, [1, values.length]);

    const outputs = await this.session.run({
      input_ids: row(ids),
      attention_mask: row(ids.map(() => 1)),
      token_type_ids: row(ids.map(() => 0)),
    });
    const tokens = outputs.last_hidden_state?.data as Float32Array;

    const sum = new Float32Array(tokens.length / ids.length);
    tokens.forEach((value, i) => {
      sum[i % sum.length] = (sum[i % sum.length] ?? 0) + value;
    });
    const length = Math.hypot(...sum);
    return sum.map((value) => value / length);
  }
}

export function similarity(a: Float32Array, b: Float32Array): number {
  return a.reduce((sum, value, i) => sum + value * (b[i] ?? 0), 0);
}
