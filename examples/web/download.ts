/** `total` is unknown if the server compresses the file, or does not give its length. */
export type OnProgress = (bytes: number, total: number | undefined) => void;

/** Fetches a file. Its progress is reported as the response is read. */
export async function download(url: string, signal: AbortSignal, onProgress?: OnProgress): Promise<Response> {
  const response = await fetch(url, { signal }).catch(() => {
    throw new Error(`${url} could not be reached.`);
  });
  if (!response.ok || !response.body) {
    throw new Error(`The server answered ${String(response.status)} for ${url}.`);
  }

  const length = response.headers.has("Content-Encoding") ? null : response.headers.get("Content-Length");
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream) {
      bytes += chunk.length;
      onProgress?.(bytes, length ? Number(length) : undefined);
      stream.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter, { signal }));
}
