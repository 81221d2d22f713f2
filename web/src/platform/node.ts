import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { pathToFileURL } from "node:url";
import { type MessagePort, parentPort, Worker } from "node:worker_threads";

import type { Download, Platform, Port } from "./types.ts";

function portOf(endpoint: MessagePort | Worker): Port {
  return {
    post(message, transfer = []) {
      endpoint.postMessage(message, transfer);
    },
    listen(onMessage) {
      endpoint.on("message", onMessage);
    },
  };
}

async function openFile(url: URL): Promise<Download> {
  // The file is not opened before it is read, so a load that fails first leaves nothing to close.
  async function* chunks(): AsyncGenerator<Uint8Array> {
    yield* createReadStream(url, { highWaterMark: 1 << 20 }) as AsyncIterable<Uint8Array>;
  }
  return { size: (await stat(url)).size, chunks: chunks() };
}

export const platform: Platform = {
  processors: availableParallelism(),
  mayBlock: true,
  hasWorkers: true,
  whyNoSharing: undefined,

  resolve: (location) =>
    /^(https?|file|data|blob):/i.test(location) ? location : pathToFileURL(location).href,

  openFile: (url) => (url.startsWith("file:") ? openFile(new URL(url)) : undefined),

  startWorker(url) {
    // It has no use for the program's loaders and other flags.
    const worker = new Worker(new URL(url), { execArgv: [] });
    return {
      ...portOf(worker),
      onFailure(handler) {
        worker.on("error", (error) => {
          handler(error.message);
        });
      },
      keepProcessAlive(alive) {
        if (alive) worker.ref();
        else worker.unref();
      },
      terminate() {
        void worker.terminate();
      },
    };
  },

  parent() {
    if (!parentPort) throw new Error("This script is for a worker.");
    return portOf(parentPort);
  },
};
