import assert from "node:assert/strict";
import { test } from "node:test";

import { Tensor } from "onnxruntime-common";

import { copyInto, fromWire, toWire } from "../src/tensors.ts";

function sent(tensor: Tensor): Tensor {
  const wire = toWire(tensor, 0, "x");
  const output = { name: "y", kind: "", elementType: wire.type, shape: [] };
  return fromWire({ ...wire, elements: wire.elements.slice() }, output);
}

await test("tensors come back as they were sent", () => {
  for (const tensor of [
    new Tensor("string", ["", "\uFEFFmark", "nul\0", "😀"], [2, 2]),
    new Tensor("int64", [-1n, 2n ** 62n]),
    new Tensor("int4", Uint8Array.of(0x21, 0x03), [3]),
    new Tensor("float32", Float32Array.of(1, 2, 3, 4).subarray(1, 2), []),
    new Tensor("float16", new Uint16Array(), [2, 0]),
  ]) {
    assert.deepEqual(sent(tensor), tensor);
  }
});

await test("the engine is never given a shape that its data does not fill", () => {
  const reshaped = Object.assign(new Tensor("float32", [1, 2]), { dims: [3] });
  assert.throws(() => sent(reshaped), /'x' is float32\[3\], which does not fit/);
  assert.throws(() => sent(Object.assign(reshaped, { dims: [-1, -2] })), /not all sizes/);

  const data = new Float32Array(2);
  const detached = new Tensor(data);
  structuredClone(data, { transfer: [data.buffer] });
  assert.throws(() => sent(detached), /does not fit/);

  detached.dispose();
  assert.throws(() => sent(detached), /disposed/);
  assert.throws(() => sent([1, 2] as unknown as Tensor), /not a Tensor/);
  assert.throws(() => sent(new Tensor("string", new Array<string>(2))), /not a string/);
});

await test("a preallocated output is filled only if it fits", () => {
  const room = new Int32Array(4);
  const destination = new Tensor(room.subarray(1, 3));
  copyInto(destination, new Tensor("int32", [7, 8]), "y");
  assert.deepEqual([...room], [0, 7, 8, 0]);
  assert.throws(() => {
    copyInto(destination, new Tensor("float32", [7, 8]), "y");
  }, /'y' is float32\[2\], but `fetches` has int32\[2\]/);
});
