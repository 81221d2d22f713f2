import * as ort from "onnxruntime-web";

/** Says what the model in public/ gives for a row of ones, and on how many threads; or else why not. */
export async function multiply(): Promise<string> {
  try {
    ort.env.wasm.numThreads = 2;
    const session = await ort.InferenceSession.create("/product.onnx");
    const { y } = await session.run({ x: new ort.Tensor(new Float32Array(64).fill(1), [1, 64]) });
    const { threads } = await ort.inspect(session);
    return JSON.stringify({ y: Array.from(y?.data as Float32Array), threads });
  } catch (error) {
    return JSON.stringify(String(error));
  }
}
