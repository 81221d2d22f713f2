// `env.wasm.proxy`: a model in a worker of its own, so that the page stays responsive.

import { Channel } from "./channel.ts";
import type { FileSource } from "./downloads.ts";
import { LocalModel } from "./engine/model.ts";
import { Crew } from "./engine/threads.ts";
import { failure } from "./errors.ts";
import type { LoadRequest, Model, ModelInterface, ModelState, RunRequest, WireTensor } from "./model.ts";

/** The worker's side. The module comes after the request, so that their downloads overlap. */
export class ProxyService {
  #model!: LocalModel;
  #onModule!: (module: WebAssembly.Module) => void;

  async load(request: LoadRequest): Promise<ModelInterface> {
    Crew.endsWithThisWorker = true;
    this.#model = await LocalModel.load(request, new Promise((resolve) => (this.#onModule = resolve)));
    return this.#model.interface;
  }

  takeModule(module: WebAssembly.Module): void {
    this.#onModule(module);
  }

  run(request: RunRequest): WireTensor[] {
    return this.#model.run(request);
  }

  state(): ModelState {
    return this.#model.state();
  }

  endProfiling(): string {
    return this.#model.endProfiling();
  }

  release(): void {
    this.#model.release();
  }
}

/** The caller keeps its arrays, and copies of them move to the worker. */
function copyOf(source: FileSource): FileSource {
  return source instanceof Uint8Array ? new Uint8Array(source) : source;
}

export async function loadBehindProxy(
  request: LoadRequest,
  module: Promise<WebAssembly.Module>,
): Promise<Model> {
  const channel = await Channel.open<ProxyService>(request.workerScripts).catch((error: unknown) => {
    throw failure("env.wasm.proxy is set, but its worker cannot start", error);
  });
  try {
    const [described] = await Promise.all([
      channel.call("load", {
        ...request,
        model: copyOf(request.model),
        dataFiles: request.dataFiles.map(([name, source]) => [name, copyOf(source)]),
      }),
      module.then((compiled) => channel.call("takeModule", compiled)),
    ]);
    return behindProxy(channel, described);
  } catch (error) {
    channel.close();
    throw error;
  }
}

function behindProxy(channel: Channel<ProxyService>, described: ModelInterface): Model {
  return {
    interface: described,
    run: (request) =>
      channel.call("run", {
        ...request,
        inputs: request.inputs.map((input) => ({ ...input, elements: new Uint8Array(input.elements) })),
      }),
    state: () => channel.call("state", undefined),
    endProfiling: () => channel.call("endProfiling", undefined),
    async release() {
      // A worker that has failed has nothing left to release.
      await channel.call("release", undefined).catch(() => undefined);
      channel.close();
    },
  };
}
