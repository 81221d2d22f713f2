// Calls from a thread to a worker of its own.

import { platform } from "#platform";

import { messageOf } from "./errors.ts";
import type { WorkerPort } from "./platform/types.ts";

type Method = (argument: never) => unknown;

/** The methods that a worker offers. */
type Service<T> = Record<keyof T, Method>;

interface Call {
  readonly id: number;
  readonly method: string;
  readonly argument: unknown;
}

type Answer = { readonly id: number } & ({ readonly value: unknown } | { readonly error: string });

/** A worker's first message answers no call. */
const GREETING = 0;

/** The buffers of all the byte arrays in a message, which move with it. The sender must own them. */
function buffersIn(value: unknown): ArrayBuffer[] {
  if (value instanceof Uint8Array) return [value.buffer as ArrayBuffer];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(buffersIn) : [];
}

export class Channel<T extends Service<T>> {
  readonly #worker: WorkerPort;
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #lastId = GREETING;
  #whyClosed: string | undefined;

  /** Starts a worker from the first of these scripts that the page allows. */
  static async open<T extends Service<T>>(scripts: readonly string[]): Promise<Channel<T>> {
    let problem: unknown;
    for (const script of scripts) {
      try {
        const channel = new Channel<T>(platform.startWorker(script));
        await channel.#answerTo(GREETING);
        return channel;
      } catch (error) {
        problem ??= error;
      }
    }
    throw problem;
  }

  private constructor(worker: WorkerPort) {
    this.#worker = worker;
    worker.listen((message) => {
      const answer = message as Answer;
      this.#waiting.get(answer.id)?.(answer);
    });
    worker.onFailure((reason) => {
      this.close(`a worker failed: ${reason}`);
    });
  }

  /** The argument's byte arrays move to the worker. */
  call<Name extends keyof T & string>(
    method: Name,
    argument: Parameters<T[Name]>[0],
  ): Promise<Awaited<ReturnType<T[Name]>>> {
    if (this.#whyClosed !== undefined) return Promise.reject(new Error(this.#whyClosed));
    const call: Call = { id: ++this.#lastId, method, argument };
    this.#worker.post(call, buffersIn(argument));
    return this.#answerTo(call.id) as Promise<Awaited<ReturnType<T[Name]>>>;
  }

  /** Lets Node's process end although a call is open. */
  detach(): void {
    this.#worker.keepProcessAlive(false);
  }

  /** Ends the worker. Open calls, and later ones, fail for that reason. */
  close(reason = "the worker has ended"): void {
    this.#whyClosed ??= reason;
    for (const [id, settle] of this.#waiting) settle({ id, error: reason });
    this.#worker.terminate();
  }

  #answerTo(id: number): Promise<unknown> {
    this.#worker.keepProcessAlive(true);
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, (answer) => {
        this.#waiting.delete(id);
        if (this.#waiting.size === 0) this.detach();
        if ("error" in answer) reject(new Error(answer.error));
        else resolve(answer.value);
      });
    });
  }
}

/** A worker's side of a `Channel`. */
export function serve(services: readonly object[]): void {
  const parent = platform.parent();
  async function answer({ id, method, argument }: Call): Promise<void> {
    try {
      const service = services.find((candidate) => method in candidate) as Record<string, Method>;
      const value = await service[method]?.(argument as never);
      parent.post({ id, value } satisfies Answer, buffersIn(value));
    } catch (error) {
      parent.post({ id, error: messageOf(error) } satisfies Answer);
    }
  }
  parent.listen((call) => void answer(call as Call));
  parent.post({ id: GREETING, value: undefined } satisfies Answer);
}
