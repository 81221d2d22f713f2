import { platform } from "#platform";

import { failure } from "./errors.ts";
import type { Download } from "./platform/types.ts";

/** A string is an absolute URL. */
export type FileSource = string | Blob | Uint8Array;

export function nameOf(source: FileSource): string {
  return typeof source === "string" && !source.startsWith("data:") ? `'${source}'` : "the given bytes";
}

/** Infinite for a URL. */
export function mostBytesOf(source: FileSource): number {
  if (typeof source === "string") return Infinity;
  return source instanceof Blob ? source.size : source.length;
}

const CHUNK_BYTES = 1 << 20;

/** Where the browser can, it reads every chunk into one buffer, which takes a quarter less time. */
async function* chunksOf(stream: ReadableStream<Uint8Array> | null): AsyncGenerator<Uint8Array> {
  if (!stream) return;
  let read: (last?: Uint8Array) => Promise<ReadableStreamReadResult<Uint8Array>>;
  try {
    const reader = stream.getReader({ mode: "byob" });
    read = (last) =>
      reader.read(new Uint8Array((last?.buffer ?? new ArrayBuffer(CHUNK_BYTES)) as ArrayBuffer));
  } catch {
    const reader = stream.getReader();
    read = () => reader.read();
  }
  for (let next = await read(); !next.done; next = await read(next.value)) yield next.value;
}

/** Fails for any answer but the file. */
export async function fetchFile(url: string, signal: AbortSignal | null = null): Promise<Response> {
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(`the server answered ${response.status} ${response.statusText}`.trim());
  return response;
}

/** Servers of single-page sites answer a wrong path with their page, and call that a success. */
export function refusePage(start: Uint8Array): void {
  if (/^\s*<(!doctype html|html|head|body|\?xml)/i.test(new TextDecoder().decode(start.slice(0, 256)))) {
    throw new Error("it is an HTML or XML page, not the file. Check its path, and that the server has it");
  }
}

/** Resolves once the file's size is known, if it will be. */
export async function download(source: FileSource, signal: AbortSignal): Promise<Download> {
  if (source instanceof Uint8Array) return { size: source.length, chunks: [source] };
  if (source instanceof Blob) return { size: source.size, chunks: chunksOf(source.stream()) };
  try {
    const file = platform.openFile(source);
    if (file) return await file;
    const { headers, body } = await fetchFile(source, signal);
    const length = headers.has("Content-Encoding") ? 0 : Number(headers.get("Content-Length"));
    return { size: length > 0 ? length : undefined, chunks: chunksOf(body) };
  } catch (error) {
    throw failure(`Cannot load ${nameOf(source)}`, error);
  }
}
