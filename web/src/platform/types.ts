/** One end of the line between a worker and its parent. */
export interface Port {
  post(message: unknown, transfer?: ArrayBuffer[]): void;
  listen(onMessage: (message: unknown) => void): void;
}

export interface WorkerPort extends Port {
  onFailure(handler: (reason: string) => void): void;
  /** Whether it keeps Node's process from ending. */
  keepProcessAlive(alive: boolean): void;
  terminate(): void;
}

/** A file on its way in. */
export interface Download {
  /** In bytes. It may be missing or wrong, as when a server compresses. */
  readonly size: number | undefined;
  /** Each may be overwritten by the next. */
  readonly chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

/** All that differs between a browser and Node. The import `#platform` is the one that applies. */
export interface Platform {
  readonly processors: number;
  /** A page's own thread may not sleep. */
  readonly mayBlock: boolean;
  readonly hasWorkers: boolean;
  /** Why workers cannot share memory, if they cannot. */
  readonly whyNoSharing: string | undefined;

  /** Makes an absolute URL of what a user gave. */
  resolve(location: string): string;
  /** Undefined for a URL that `fetch` should take. */
  openFile(url: string): Promise<Download> | undefined;
  startWorker(url: string): WorkerPort;
  /** For use in a worker. */
  parent(): Port;
}
