// All that touches the page. Text goes in through `textContent`, so none of it can become markup.

export interface Result {
  sentence: string;
  score?: number;
}

function find<T extends Element>(selector: string, type: new () => T, root: ParentNode = document): T {
  const element = root.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`The page lacks ${selector}.`);
  return element;
}

function write(selector: string, text: string, root?: ParentNode): void {
  find(selector, HTMLElement, root).textContent = text;
}

export const query = find("#query", HTMLInputElement);
const progress = find("#progress", HTMLProgressElement);
const failure = find("#failure", HTMLElement);

find("#form", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
});

/** Without a `share`, the bar only shows that work goes on. */
export function showProgress(text: string, share?: number): void {
  write("#status", text);
  failure.hidden = true;
  progress.hidden = false;
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
}

export function showEngine(threads: number, whyOneThread: string | undefined, milliseconds: number): void {
  write("#threads", String(threads));
  write("#why", whyOneThread ? `One thread, because ${whyOneThread}.` : "");
  write("#ready", `${(milliseconds / 1000).toFixed(2)} s`);
  find("#figures", HTMLElement).hidden = false;
}

export function showResults(caption: string, results: Result[], milliseconds?: number): void {
  const template = find("#result", HTMLTemplateElement);
  const items = results.map(({ sentence, score }) => {
    const item = find("li", HTMLLIElement, document.importNode(template.content, true));
    write(".sentence", sentence, item);
    write(".score", score?.toFixed(3) ?? "", item);
    item.style.setProperty("--score", String(score ?? 0));
    return item;
  });
  find("#results", HTMLElement).replaceChildren(...items);
  write("#status", caption);
  write("#latency", milliseconds === undefined ? "–" : `${milliseconds.toFixed(1)} ms`);
  failure.hidden = progress.hidden = true;
}

export function showFailure(what: string, error: unknown, retry: () => void): void {
  showResults("", []);
  write("#reason", `${what} ${error instanceof Error ? error.message : String(error)}`);
  failure.hidden = false;
  find("#retry", HTMLButtonElement).onclick = () => {
    query.focus();
    retry();
  };
}
