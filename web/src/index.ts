import * as common from "onnxruntime-common";

import { registerBackends } from "./backends.ts";
import { Session } from "./session.ts";
import type { SessionFacts, TraceEvent } from "./types.ts";
import { VERSION } from "./version.ts";

export * from "onnxruntime-common";
export type { SessionFacts, TraceEvent };

/** How a session runs, and why. Sardonyx's own. */
export async function inspect(session: common.InferenceSession): Promise<SessionFacts> {
  return Session.of(session).inspect();
}

/** Ends the profiling of a session that was created with `enableProfiling`, and gives its trace. Sardonyx's own. */
export async function takeProfile(session: common.InferenceSession): Promise<TraceEvent[]> {
  return Session.of(session).takeProfile();
}

export default { ...common, inspect, takeProfile } as typeof common & {
  inspect: typeof inspect;
  takeProfile: typeof takeProfile;
};

registerBackends();
// Clients read `web` to learn which interface they have.
Object.assign(common.env.versions, { web: common.env.versions.common, sardonyx: VERSION });
// Where this is unset, transformers.js points it at a CDN, and downloads Microsoft's .wasm from there itself.
common.env.wasm.wasmPaths ??= {};
