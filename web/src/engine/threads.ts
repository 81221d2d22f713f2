// Workers become the engine's threads. They are started and loaded before the engine asks for any, since a
// worker does not start while its parent is busy, whereas one that runs still gets its messages.

import { Channel } from "../channel.ts";
import { messageOf } from "../errors.ts";
import { showLine } from "../log.ts";
import type { Exports } from "./exports.ts";
import { instantiate, THREAD_STACK_BYTES, type ThreadStart } from "./imports.ts";

interface Shared {
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
}

/** A worker's side. */
export class ThreadService {
  #exports!: Exports;

  async joinInstance({ module, memory }: Shared): Promise<void> {
    this.#exports = await instantiate(module, memory);
  }

  runThread({ thread, stackTop, body, argument }: ThreadStart): void {
    const exports = this.#exports;
    exports.emscripten_stack_set_limits(stackTop, stackTop - THREAD_STACK_BYTES);
    exports._emscripten_stack_restore(stackTop);
    exports._emscripten_thread_init(thread, 0, 0, 1, 0, 0);
    exports._emscripten_tls_init();
    try {
      exports._emscripten_thread_exit(exports.sardonyx_run_thread(body, argument));
    } catch (error) {
      showLine(`sardonyx error: A thread failed: ${messageOf(error)}`);
      exports._emscripten_thread_crashed();
    }
  }
}

/** The workers of one instance. It does without those that fail to start. */
export class Crew {
  /** Set in a worker that is itself terminated when its model ends, which ends its children more safely. */
  static endsWithThisWorker = false;

  /** Why there are fewer than were asked for. */
  failure: string | undefined;

  readonly #starting: Promise<Channel<ThreadService> | undefined>[];
  #ready: Channel<ThreadService>[] = [];

  constructor(size: number, scripts: readonly string[]) {
    this.#starting = Array.from({ length: size }, () =>
      this.#unlessFailed(Channel.open<ThreadService>(scripts)),
    );
  }

  /** Resolves to the number of workers that are ready to be threads. */
  async join(shared: Shared): Promise<number> {
    const join = async (starting: Promise<Channel<ThreadService> | undefined>) => {
      const channel = await starting;
      await channel?.call("joinInstance", shared);
      return channel;
    };
    const joined = await Promise.all(this.#starting.map((starting) => this.#unlessFailed(join(starting))));
    this.#ready = joined.filter((channel) => channel !== undefined);
    return this.#ready.length;
  }

  spawn(start: ThreadStart): boolean {
    const channel = this.#ready.pop();
    // The call lasts until the crew is dismissed, and may fail only then.
    channel?.call("runThread", start).catch(() => undefined);
    channel?.detach();
    return channel !== undefined;
  }

  dismiss(): void {
    if (Crew.endsWithThisWorker) return;
    for (const starting of this.#starting) void starting.then((channel) => channel?.close());
  }

  async #unlessFailed<T>(step: Promise<T>): Promise<T | undefined> {
    try {
      return await step;
    } catch (error) {
      this.failure ??= messageOf(error);
      return undefined;
    }
  }
}
