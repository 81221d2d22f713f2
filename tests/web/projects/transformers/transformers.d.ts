// What tasks.ts uses of transformers.js, which is too large to install only to check types.

declare module "@huggingface/transformers" {
  interface Pipeline<Input, Output> {
    (input: Input, options: object): Promise<Output>;
    dispose(): Promise<void>;
  }

  interface Pipelines {
    "feature-extraction": Pipeline<string[], { tolist(): number[][] }>;
    "text-generation": Pipeline<string, [{ generated_text: string }]>;
  }

  export function pipeline<Task extends keyof Pipelines>(
    task: Task,
    model: string,
    options: object,
  ): Promise<Pipelines[Task]>;

  export const env: Record<string, unknown> & { backends: { onnx: import("onnxruntime-web").Env } };
}
