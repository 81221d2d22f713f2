// Embeds a passage with onnxruntime-node. Arguments: MODEL CALLS TOKEN...

const ort = require("onnxruntime-node");

async function main(model, calls, ...tokens) {
  const ids = BigInt64Array.from(tokens, BigInt);
  const tensor = (values) => new ort.Tensor("int64", values, [1, ids.length]);
  const feed = {
    input_ids: tensor(ids),
    attention_mask: tensor(ids.map(() => 1n)),
    token_type_ids: tensor(ids.map(() => 0n)),
  };
  const session = await ort.InferenceSession.create(model);
  let result = await session.run(feed);
  const start = performance.now();
  for (let i = 0; i < Number(calls); i++) result = await session.run(feed);
  const seconds = (performance.now() - start) / 1000;

  console.log(JSON.stringify({ results: { states: [...result.last_hidden_state.data] }, seconds }));
  await session.release();
}

main(...process.argv.slice(2));
