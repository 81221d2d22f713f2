/** In the order of ONNX Runtime's severities. */
export const LOG_LEVELS = ["verbose", "info", "warning", "error", "fatal"] as const;

/** Takes a sentence that the user should see. */
export type Warn = (text: string) => void;

/** Shows a line in the engine's form, such as "sardonyx warning: text", at its level. */
export function showLine(line: string): void {
  if (/^sardonyx (verbose|info)/.test(line)) console.info(line);
  else if (line.startsWith("sardonyx warning")) console.warn(line);
  else console.error(line);
}

const shown = new Set<string>();

/** Shows each warning once, however many sessions give cause for it. */
export function warningsAt(severity: number): Warn {
  return (text) => {
    if (severity > LOG_LEVELS.indexOf("warning") || shown.has(text)) return;
    shown.add(text);
    showLine(`sardonyx warning: ${text}`);
  };
}
