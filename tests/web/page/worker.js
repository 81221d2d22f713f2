// Makes the calls of sessions.js in a worker. This file is both the page's side and the worker's.

import * as sessions from "./sessions.js";

/** @typedef {{ name: keyof typeof sessions, parameters: unknown[] }} Call */

/** @type {Worker | undefined} */
let worker;

/**
 * @param {Call["name"]} name
 * @param {unknown[]} parameters
 */
export function forward(name, ...parameters) {
  const running = (worker ??= new Worker(import.meta.url, { type: "module" }));
  return new Promise((resolve, reject) => {
    running.onerror = reject;
    running.onmessage = (/** @type {MessageEvent<unknown>} */ { data }) => {
      (data instanceof Error ? reject : resolve)(data);
    };
    running.postMessage({ name, parameters });
  });
}

if (typeof document === "undefined") {
  onmessage = async (/** @type {MessageEvent<Call>} */ { data }) => {
    const call = /** @type {(...parameters: unknown[]) => Promise<unknown>} */ (sessions[data.name]);
    postMessage(await call(...data.parameters).catch((/** @type {unknown} */ error) => error));
  };
}
