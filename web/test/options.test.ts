import assert from "node:assert/strict";
import { test } from "node:test";

import { env, type InferenceSession } from "onnxruntime-common";

import { flatten, loadSettingsOf, logLevelOf, runSettingsOf, threadsWanted } from "../src/options.ts";

function warningsOf(options: object): string[] {
  const warnings: string[] = [];
  loadSettingsOf(options, (text) => warnings.push(text));
  return warnings;
}

await test("nested entries get dotted keys", () => {
  assert.deepEqual(flatten({ session: { skip_padding: true, memory_limit_bytes: 1e9, unset: undefined } }), [
    ["session.skip_padding", "1"],
    ["session.memory_limit_bytes", "1000000000"],
  ]);
  const circle: Record<string, unknown> = {};
  circle.inner = { circle };
  assert.throws(() => flatten(circle), /contains itself/);
});

await test("an option without effect is warned of, unless it asks for what happens anyway", () => {
  assert.deepEqual(warningsOf({ preferredOutputLocation: { y: "cpu" }, enableGraphCapture: false }), []);
  assert.match(warningsOf({ preferredOutputLocation: { y: "gpu-buffer" } }).join(), /has no effect/);
  assert.match(warningsOf({ externalDate: [] }).join(), /'externalDate' is unknown/);
  assert.match(warningsOf({ extra: { session: { intra_op_num_threads: 2 } } }).join(), /numThreads/);
});

await test("a bad value is refused by name", () => {
  assert.throws(() => warningsOf({ graphOptimizationLevel: "toString" }), /must be one of: disabled/);
  assert.throws(() => warningsOf({ freeDimensionOverrides: { batch: 1.5 } }), /'batch' is 1.5/);
  assert.throws(() => warningsOf({ externalData: [{ path: "weights", data: 3 }] }), /'externalData'/);
  assert.throws(() => logLevelOf({ logSeverityLevel: 5 as 4 }, env), /from 0 to 4/);
});

await test("a session's number of threads comes before the page's", () => {
  const warnings: string[] = [];
  const wanted = (options: InferenceSession.SessionOptions, numThreads: number) =>
    threadsWanted(options, { ...env, wasm: { numThreads } }, (text) => warnings.push(text));
  assert.equal(wanted({}, 3), 3);
  assert.equal(wanted({ intraOpNumThreads: 0 }, 3), 3);
  assert.equal(wanted({ intraOpNumThreads: 2 }, 3), 2);
  assert.equal(wanted({}, 1.5), wanted({}, 0));
  assert.equal(warnings.length, 1);
});

await test("a run's options", () => {
  const settingsOf = (options: InferenceSession.RunOptions) =>
    runSettingsOf(options, (text) => assert.fail(text));
  assert.equal(settingsOf({}).releasesMemory, false);
  assert.equal(
    settingsOf({ extra: { memory: { enable_memory_arena_shrinkage: "cpu:0" } } }).releasesMemory,
    true,
  );
  assert.throws(() => settingsOf({ terminate: true }), /'terminate' is set/);
});
