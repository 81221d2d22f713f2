// Semantic search as the user types: ranks a few sentences by how near they are in meaning to a query.

import { inspect } from "sardonyx-web";

import { Embedder, similarity } from "./embedder.ts";
import * as view from "./view.ts";

const SENTENCES = [
  "Knead the dough and let it rise before baking.",
  "Jupiter is the largest planet in the solar system.",
  "Water the ferns twice a week and keep them out of direct sun.",
  "The night train to Vienna leaves from platform four.",
  "A profiler shows where a program spends its time.",
  "Caching results avoids computing them twice.",
  "She ran the marathon in under three hours.",
  "The central bank raised interest rates again.",
];

type Index = { sentence: string; vector: Float32Array }[];

async function search(embedder: Embedder, index: Index, query: string): Promise<void> {
  if (!query) {
    view.showResults("Type to rank these sentences.", index);
    return;
  }
  const began = performance.now();
  const wanted = await embedder.embed(query);
  const milliseconds = performance.now() - began;

  const results = index.map(({ sentence, vector }) => ({ sentence, score: similarity(vector, wanted) }));
  results.sort((a, b) => b.score - a.score);
  view.showResults(`Nearest to “${query}”`, results, milliseconds);
}

/** Searches now and at each change. What is typed during a search is served by one more, not by a queue. */
function follow(embedder: Embedder, index: Index): void {
  let searching = false;

  async function catchUp(): Promise<void> {
    if (searching) return;
    searching = true;
    try {
      let query;
      while (query !== view.query.value) {
        query = view.query.value;
        await search(embedder, index, query.trim());
      }
    } catch (error) {
      view.showFailure("The search failed.", error, () => void catchUp());
    }
    searching = false;
  }

  view.query.addEventListener("input", () => void catchUp());
  void catchUp();
}

async function start(): Promise<void> {
  const began = performance.now();
  const attempt = new AbortController();
  try {
    view.showProgress("Downloading the model…");
    const embedder = await Embedder.load("model", attempt.signal, (bytes, total) => {
      if (bytes === total) view.showProgress("Preparing the model…");
      else view.showProgress("Downloading the model…", total && bytes / total);
    });
    const index: Index = [];
    for (const sentence of SENTENCES) index.push({ sentence, vector: await embedder.embed(sentence) });

    const { threads, whyOneThread } = await inspect(embedder.session);
    view.showEngine(threads, whyOneThread, performance.now() - began);
    follow(embedder, index);
  } catch (error) {
    attempt.abort(); // The progress of the other downloads would replace the message.
    view.showFailure("The model could not be loaded.", error, () => void start());
  }
}

void start();
