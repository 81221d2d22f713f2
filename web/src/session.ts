// What onnxruntime-common's `InferenceSession` calls.

import {
  env,
  type InferenceSession,
  type InferenceSessionHandler,
  type SessionHandler,
} from "onnxruntime-common";

import { platform } from "#platform";

import { engineModule } from "./binary.ts";
import { LocalModel } from "./engine/model.ts";
import { messageOf } from "./errors.ts";
import { showLine, type Warn, warningsAt } from "./log.ts";
import type { Model, ValueInfo } from "./model.ts";
import { loadSettingsOf, logLevelOf, runSettingsOf, threadsWanted } from "./options.ts";
import { workerScripts } from "./packaged.ts";
import { loadBehindProxy } from "./proxy.ts";
import { copyInto, fromWire, metadataOf, toWire } from "./tensors.ts";
import type { SessionFacts, TraceEvent } from "./types.ts";

/** The engine's remedy for a missing data file is one for programs that have files. */
const DATA_FILE_REMEDY = /, but the model was given as bytes\..*| is not among those given in memory\..*/s;

/** The workers of a session that is dropped without `release` would otherwise run for ever. */
const forgotten = new FinalizationRegistry<Model>((model) => void model.release());

function positionsOf(values: readonly ValueInfo[]): Map<string, number> {
  return new Map(values.map(({ name }, position) => [name, position]));
}

export class Session implements InferenceSessionHandler {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];

  #model: Model | undefined;
  readonly #inputPositions: Map<string, number>;
  readonly #outputPositions: Map<string, number>;
  readonly #whyOneThread: string | undefined;
  readonly #warn: Warn;

  static async create(
    source: string | Uint8Array,
    options: InferenceSession.SessionOptions,
  ): Promise<Session> {
    const logLevel = logLevelOf(options, env);
    const warn = warningsAt(logLevel);
    const wanted = threadsWanted(options, env, warn);
    const obstacle = platform.hasWorkers ? platform.whyNoSharing : "workers cannot be started from here";
    const threads = obstacle === undefined ? wanted : 1;
    if (env.wasm.proxy && !platform.hasWorkers) warn("env.wasm.proxy is ignored: there are no workers here.");
    const usesProxy = Boolean(env.wasm.proxy) && platform.hasWorkers;
    const request = {
      ...loadSettingsOf(options, warn),
      model: typeof source === "string" ? platform.resolve(source) : source,
      logLevel,
      threads,
      workerScripts: usesProxy || threads > 1 ? workerScripts() : [],
    };
    const module = engineModule(env.wasm, warn);

    const loading = usesProxy ? loadBehindProxy(request, module) : LocalModel.load(request, module);
    const model = await loading.catch((error: unknown) => {
      if (!DATA_FILE_REMEDY.test(messageOf(error))) throw error;
      throw new Error(messageOf(error).replace(DATA_FILE_REMEDY, ", which the option 'externalData' lacks."));
    });

    const state = await model.state();
    const why = obstacle ?? state.threadFailure;
    if (state.threads < wanted)
      warn(`Sessions run on ${state.threads} of ${wanted} threads, because ${why ?? ""}.`);
    const whyOneThread =
      state.threads > 1 ? undefined : (why ?? "that is the number asked for, or the default");
    return new Session(model, whyOneThread, warn);
  }

  static of(session: InferenceSession): Session {
    const handler: unknown = Reflect.get(session, "handler");
    if (!(handler instanceof Session)) throw new TypeError("This is not one of Sardonyx's sessions.");
    return handler;
  }

  private constructor(model: Model, whyOneThread: string | undefined, warn: Warn) {
    const { inputs, initializers, outputs } = model.interface;
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.inputMetadata = inputs.map(metadataOf);
    this.outputMetadata = outputs.map(metadataOf);
    this.#model = model;
    this.#inputPositions = positionsOf([...inputs, ...initializers]);
    this.#outputPositions = positionsOf(outputs);
    this.#whyOneThread = whyOneThread;
    this.#warn = warn;
    forgotten.register(this, model, this);
    // Vue would otherwise wrap it in a Proxy once it is part of a page's state, and a Proxy has no private fields.
    Object.seal(this);
  }

  async run(
    feeds: SessionHandler.FeedsType,
    fetches: SessionHandler.FetchesType,
    options: InferenceSession.RunOptions,
  ): Promise<SessionHandler.ReturnType> {
    const model = this.#live();
    const settings = runSettingsOf(options, this.#warn);
    const inputs = Object.entries(feeds).map(([name, tensor]) => {
      const position = this.#inputPositions.get(name);
      if (position !== undefined) return toWire(tensor, position, name);
      throw new Error(`The model has no input '${name}'. Its inputs are: ${this.inputNames.join(", ")}.`);
    });
    const outputs = Object.keys(fetches).flatMap((name) => this.#outputPositions.get(name) ?? []);
    if (outputs.length === 0) return {};

    const results: SessionHandler.ReturnType = {};
    for (const wire of await model.run({ inputs, outputs, ...settings })) {
      const output = model.interface.outputs[wire.position] as ValueInfo;
      const result = fromWire(wire, output);
      const destination = fetches[output.name];
      if (destination) copyInto(destination, result, output.name);
      results[output.name] = destination ?? result;
    }
    return results;
  }

  /** Runs that have been started finish first. */
  async dispose(): Promise<void> {
    const model = this.#model;
    this.#model = undefined;
    forgotten.unregister(this);
    await model?.release();
  }

  startProfiling(): void {
    this.#warn("startProfiling() has no effect. Create the session with the option 'enableProfiling'.");
  }

  /** The interface gives the trace no way out, so it goes to the console, as in onnxruntime-web. */
  endProfiling(): void {
    this.takeProfile().then(
      (events) => {
        console.log(JSON.stringify(events));
      },
      (error: unknown) => {
        showLine(`sardonyx error: ${messageOf(error)}`);
      },
    );
  }

  async takeProfile(): Promise<TraceEvent[]> {
    const trace = await this.#live().endProfiling();
    if (!trace) throw new Error("Profiling has ended, or the session's option 'enableProfiling' is not set.");
    return JSON.parse(trace) as TraceEvent[];
  }

  async inspect(): Promise<SessionFacts> {
    const { threads, simd, memoryBytes } = await this.#live().state();
    return { threads, whyOneThread: this.#whyOneThread, simd, memoryBytes };
  }

  #live(): Model {
    if (!this.#model) throw new Error("The session has been released.");
    return this.#model;
  }
}
