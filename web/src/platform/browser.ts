import type { Platform, Port } from "./types.ts";

interface Endpoint {
  postMessage(message: unknown, options: StructuredSerializeOptions): void;
  onmessage: ((event: MessageEvent) => void) | null;
}

function portOf(endpoint: Endpoint): Port {
  return {
    post(message, transfer = []) {
      endpoint.postMessage(message, { transfer });
    },
    listen(onMessage) {
      endpoint.onmessage = (event) => {
        onMessage(event.data);
      };
    },
  };
}

const IS_WORKER = "DedicatedWorkerGlobalScope" in globalThis;

/**
 * Chromium never frees a worker that is terminated while a child of its own is being terminated, and pages end
 * their worker as soon as it has released its sessions. By waiting, it takes its children along instead.
 */
const CHILD_GRACE_MILLISECONDS = 200;

export const platform: Platform = {
  processors: typeof navigator === "undefined" ? 1 : navigator.hardwareConcurrency || 1,
  mayBlock: IS_WORKER,
  hasWorkers: typeof Worker !== "undefined",
  whyNoSharing: globalThis.crossOriginIsolated
    ? undefined
    : "the page is not cross-origin isolated. Serve it over HTTPS or from localhost, with the headers " +
      "'Cross-Origin-Opener-Policy: same-origin' and 'Cross-Origin-Embedder-Policy: require-corp'",

  resolve(location) {
    const base = typeof document === "undefined" ? self.location.href : document.baseURI;
    // Nothing can be relative to a blob, which some bundlers make of a worker, so its origin serves.
    return new URL(location, base.replace(/^blob:(?!null)/, "")).href;
  },

  openFile: () => undefined,

  startWorker(url) {
    const worker = new Worker(url, { name: "sardonyx" });
    return {
      ...portOf(worker),
      onFailure(handler) {
        worker.onerror = (event) => {
          event.preventDefault();
          handler(event.message || "its script was not loaded, as when a Content-Security-Policy forbids it");
        };
      },
      keepProcessAlive: () => undefined,
      terminate() {
        if (IS_WORKER) setTimeout(worker.terminate.bind(worker), CHILD_GRACE_MILLISECONDS);
        else worker.terminate();
      },
    };
  },

  parent: () => portOf(self),
};
