import { type Backend, env, registerBackend } from "onnxruntime-common";

import { Session } from "./session.ts";

const engine: Backend = {
  // onnxruntime-common would wait for this before it lets a model download, and never try again if it failed.
  init: () => Promise.resolve(),
  createInferenceSessionHandler: (source, options = {}) => Session.create(source, options),
};

function refuse(): Promise<never> {
  return Promise.reject(
    new Error("this is Sardonyx, whose only providers are 'wasm' and 'cpu'. List 'wasm' to fall back on it."),
  );
}

/** onnxruntime-common logs its refusal if the list has another provider, and throws it otherwise. */
const absent: Backend = { init: refuse, createInferenceSessionHandler: refuse };

export function registerBackends(): void {
  if (env.versions.web !== undefined) {
    throw new Error(
      "Sardonyx cannot share onnxruntime-common with another onnxruntime-web, which is loaded already. " +
        "Replace that one with Sardonyx through `overrides` in package.json, and import only it.",
    );
  }
  for (const name of ["cpu", "wasm"]) registerBackend(name, engine, 10);
  // Below 0, one is tried only when it is asked for.
  for (const name of ["webgpu", "webgl", "webnn", "xnnpack"]) registerBackend(name, absent, -100);
}
