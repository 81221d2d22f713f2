// What becomes of each option of a session and of a run. docs/users/browser.md has the same as a table.

import type { Env, ExternalDataFileType, InferenceSession } from "onnxruntime-common";

import { platform } from "#platform";

import type { FileSource } from "./downloads.ts";
import { LOG_LEVELS, type Warn } from "./log.ts";
import type { LoadRequest } from "./model.ts";

type SessionOptions = InferenceSession.SessionOptions;

/** "applied" also stands for those that tune what the engine decides itself, and change no result. */
type Fate = "applied" | "for a GPU" | "ignored";

// These have every key of the interface, so that one that a new version adds fails the type check.
const SESSION_OPTIONS: Record<keyof SessionOptions, Fate> = {
  enableCpuMemArena: "applied",
  enableGraphCapture: "for a GPU",
  enableMemPattern: "applied",
  enableProfiling: "applied",
  epContextDataRead: "ignored",
  executionMode: "applied",
  executionProviders: "applied",
  externalData: "applied",
  extra: "applied",
  freeDimensionOverrides: "applied",
  graphOptimizationLevel: "applied",
  interOpNumThreads: "applied",
  intraOpNumThreads: "applied",
  logId: "applied",
  logSeverityLevel: "applied",
  logVerbosityLevel: "applied",
  optimizedModelFilePath: "applied",
  preferredOutputLocation: "for a GPU",
  profileFilePrefix: "ignored",
};

const RUN_OPTIONS: Record<keyof InferenceSession.RunOptions, Fate> = {
  activeLoraAdapters: "applied",
  extra: "applied",
  logSeverityLevel: "ignored",
  logVerbosityLevel: "ignored",
  tag: "ignored",
  terminate: "applied",
};

const OPTIMIZATION_LEVELS = { disabled: 0, basic: 1, extended: 2, layout: 3, all: 3 };

/** The package starts the threads, before the engine reads its entries. */
const THREAD_ENTRY = /^session\.(intra_op|use_per_session_threads)/;
const SHRINKAGE_ENTRY = "memory.enable_memory_arena_shrinkage";
const MOST_THREADS = 64;

function asksForGpu(value: unknown): boolean {
  if (typeof value === "object" && value !== null) return Object.values(value).some(asksForGpu);
  return Boolean(value) && value !== "cpu" && value !== "cpu-pinned";
}

function warnOfUnused(options: object, fates: Record<string, Fate>, owner: string, warn: Warn): void {
  for (const [name, value] of Object.entries(options)) {
    const fate = Object.hasOwn(fates, name) ? fates[name] : undefined;
    if (value === undefined || fate === "applied" || (fate === "for a GPU" && !asksForGpu(value))) continue;
    warn(`The ${owner} option '${name}' ${fate ? "has no effect in Sardonyx" : "is unknown"}.`);
  }
}

function wholeNumber(value: unknown, name: string, most = Number.MAX_SAFE_INTEGER): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= most) return value;
  const range = most === Number.MAX_SAFE_INTEGER ? "from 0 on" : `from 0 to ${most}`;
  throw new RangeError(`${name} is ${JSON.stringify(value)}, but must be a whole number ${range}.`);
}

/** Makes `{session: {key: true}}` the entry "session.key" of "1". */
export function flatten(extra: object, prefix = "", parents: readonly object[] = []): [string, string][] {
  if (parents.includes(extra)) throw new TypeError("The option 'extra' contains itself.");
  return Object.entries(extra).flatMap(([key, value]: [string, unknown]): [string, string][] => {
    const name = prefix + key;
    if (value === undefined || value === null) return [];
    if (typeof value === "object") return flatten(value, `${name}.`, [...parents, extra]);
    if (typeof value === "boolean") return [[name, value ? "1" : "0"]];
    if (typeof value === "string" || typeof value === "number") return [[name, String(value)]];
    throw new TypeError(`The entry '${name}' of the option 'extra' must be a string, a number or a boolean.`);
  });
}

function dataFileOf(file: ExternalDataFileType): [string, FileSource] {
  const { path, data } = typeof file === "string" ? { path: file, data: file } : file;
  if (typeof path === "string") {
    if (typeof data === "string") return [path, platform.resolve(data)];
    if (data instanceof Blob || data instanceof Uint8Array) return [path, data];
    if (Object.prototype.toString.call(data).endsWith("ArrayBuffer]")) return [path, new Uint8Array(data)];
  }
  throw new TypeError(
    "Each item of 'externalData' must be a URL, or {path, data} with a URL, a Blob, a Uint8Array or an ArrayBuffer.",
  );
}

export function logLevelOf(options: SessionOptions, env: Env): number {
  return wholeNumber(
    options.logSeverityLevel ?? LOG_LEVELS.indexOf(env.logLevel ?? "warning"),
    "logSeverityLevel",
    4,
  );
}

/** How many the user wants, or else half the processors and at most 4, as in onnxruntime-web. */
export function threadsWanted(options: SessionOptions, env: Env, warn: Warn): number {
  const asked =
    wholeNumber(options.intraOpNumThreads ?? 0, "intraOpNumThreads") || (env.wasm.numThreads ?? 0);
  if (Number.isInteger(asked) && asked > 0) return Math.min(asked, MOST_THREADS);
  if (asked !== 0)
    warn(`env.wasm.numThreads is ${asked}, which is no number of threads, so the default applies.`);
  return Math.min(4, Math.ceil(platform.processors / 2));
}

export function loadSettingsOf(
  options: SessionOptions,
  warn: Warn,
): Omit<LoadRequest, "model" | "logLevel" | "threads" | "workerScripts"> {
  warnOfUnused(options, SESSION_OPTIONS, "session", warn);
  if (options.optimizedModelFilePath) {
    throw new Error(
      "'optimizedModelFilePath' cannot be written from here. Save the model with Sardonyx for Python.",
    );
  }
  const level = options.graphOptimizationLevel ?? "all";
  if (!Object.hasOwn(OPTIMIZATION_LEVELS, level)) {
    const levels = Object.keys(OPTIMIZATION_LEVELS).join(", ");
    throw new RangeError(`graphOptimizationLevel is '${level}', but must be one of: ${levels}.`);
  }
  return {
    dataFiles: (options.externalData ?? []).map(dataFileOf),
    config: flatten(options.extra ?? {}).filter(([key]) => {
      if (THREAD_ENTRY.test(key)) warn(`The entry '${key}' has no effect here. Set env.wasm.numThreads.`);
      return !THREAD_ENTRY.test(key);
    }),
    dimensions: Object.entries(options.freeDimensionOverrides ?? {}).map(([name, size]) => {
      return [name, String(wholeNumber(size, `The free dimension '${name}'`))];
    }),
    logId: options.logId ?? "",
    optimization: OPTIMIZATION_LEVELS[level],
    profiles: Boolean(options.enableProfiling),
  };
}

export function runSettingsOf(options: InferenceSession.RunOptions, warn: Warn): { releasesMemory: boolean } {
  warnOfUnused(options, RUN_OPTIONS, "run", warn);
  if (options.terminate) throw new Error("The run was not started, because its option 'terminate' is set.");
  let releasesMemory = false;
  for (const [key, value] of flatten(options.extra ?? {})) {
    if (key === SHRINKAGE_ENTRY) releasesMemory = value !== "";
    else warn(`The run's entry '${key}' has no effect in Sardonyx.`);
  }
  return { releasesMemory };
}
