// Embeds sentences with transformers.js. Arguments: FOLDER SENTENCE...

import { env, pipeline } from "@huggingface/transformers";

const [folder, ...sentences] = process.argv.slice(2);
env.allowRemoteModels = false;

const start = performance.now();
const extract = await pipeline("feature-extraction", folder, { dtype: "fp32" });
const embeddings = (await extract(sentences, { pooling: "mean", normalize: true })).tolist();
const seconds = (performance.now() - start) / 1000;

console.log(JSON.stringify({ results: { embeddings }, seconds }));
await extract.dispose();
