export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Says what was being done, and keeps the cause. */
export function failure(context: string, cause: unknown): Error {
  return new Error(`${context}: ${messageOf(cause)}`, { cause });
}
