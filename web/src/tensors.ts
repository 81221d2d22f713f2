// Between onnxruntime-common's tensors and the engine's.

import { type InferenceSession, Tensor } from "onnxruntime-common";

import type { ValueInfo, WireTensor } from "./model.ts";

type NumberArray = Exclude<Tensor.DataType, string[]>;

interface NumberArrayType {
  readonly BYTES_PER_ELEMENT: number;
  new (buffer: ArrayBuffer): NumberArray;
}

/** Each type's number in ONNX, and the array that holds it. `Tensor` turns halves into a Float16Array if it can. */
const TYPES: Record<Tensor.Type, readonly [number, NumberArrayType?]> = {
  float32: [1, Float32Array],
  uint8: [2, Uint8Array],
  int8: [3, Int8Array],
  uint16: [4, Uint16Array],
  int16: [5, Int16Array],
  int32: [6, Int32Array],
  int64: [7, BigInt64Array],
  string: [8],
  bool: [9, Uint8Array],
  float16: [10, Uint16Array],
  float64: [11, Float64Array],
  uint32: [12, Uint32Array],
  uint64: [13, BigUint64Array],
  uint4: [21, Uint8Array],
  int4: [22, Uint8Array],
};

const NAMES = new Map(Object.entries(TYPES).map(([name, [number]]) => [number, name as Tensor.Type]));

const LENGTH_BYTES = 4;

function encodeStrings(texts: readonly string[]): Uint8Array {
  const encoder = new TextEncoder();
  const encoded = texts.map((text) => encoder.encode(text));
  const bytes = new Uint8Array(encoded.reduce((sum, text) => sum + LENGTH_BYTES + text.length, 0));
  const view = new DataView(bytes.buffer);
  let end = 0;
  for (const text of encoded) {
    view.setUint32(end, text.length, true);
    bytes.set(text, end + LENGTH_BYTES);
    end += LENGTH_BYTES + text.length;
  }
  return bytes;
}

function decodeStrings(bytes: Uint8Array): string[] {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  const texts: string[] = [];
  for (let end = 0; end < bytes.length;) {
    const start = end + LENGTH_BYTES;
    end = start + view.getUint32(end, true);
    texts.push(decoder.decode(bytes.subarray(start, end)));
  }
  return texts;
}

function bytesOf(array: ArrayBufferView): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

/**
 * The tensor's strings, or a view of its numbers. Clients change a tensor's `dims` and detach its data, and the
 * engine trusts the two to agree, so this checks them again. It may be of another copy of onnxruntime-common.
 */
function elementsOf(tensor: Tensor, role: string, name: string): string[] | Uint8Array {
  const refuse = (why: string): Error => new TypeError(`The ${role} '${name}' ${why}.`);
  const { type, dims, location = "cpu" } = (tensor as Partial<Tensor> | null) ?? {};
  if (type === undefined || !Object.hasOwn(TYPES, type) || !Array.isArray(dims))
    throw refuse("is not a Tensor");
  if (location === "none") throw refuse("has been disposed of");
  if (!location.startsWith("cpu")) throw refuse(`lies in a ${location}, but Sardonyx runs on the CPU`);
  if (!tensor.dims.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw refuse(`has the dims [${dims.join(", ")}], which are not all sizes`);
  }

  const { data } = tensor;
  const count = tensor.dims.reduce((product, size) => product * size, 1);
  const array = TYPES[type][1];
  if (!array) {
    if (Array.isArray(data) && data.length === count) return data;
  } else if (ArrayBuffer.isView(data)) {
    const bytes =
      type === "int4" || type === "uint4" ? Math.ceil(count / 2) : count * array.BYTES_PER_ELEMENT;
    if (data.byteLength === bytes) return bytes > 0 ? bytesOf(data) : new Uint8Array();
  }
  throw refuse(`is ${type}[${dims.join(", ")}], which does not fit its data of length ${data.length}`);
}

/** Numbers are not copied. */
export function toWire(tensor: Tensor, position: number, name: string): WireTensor {
  const elements = elementsOf(tensor, "input", name);
  if (Array.isArray(elements) && !Array.from(elements).every((text) => typeof text === "string")) {
    throw new TypeError(`The input '${name}' holds something that is not a string.`);
  }
  return {
    position,
    type: TYPES[tensor.type][0],
    shape: [...tensor.dims],
    elements: Array.isArray(elements) ? encodeStrings(elements) : elements,
  };
}

/** Takes over the elements, which must fill their buffer. */
export function fromWire({ type, shape, elements }: WireTensor, output: ValueInfo): Tensor {
  const name = NAMES.get(type);
  if (name === undefined) {
    throw new Error(
      `The output '${output.name}' is a ${output.kind}, which the JavaScript interface lacks. ` +
        "Cast it in the model, or name the other outputs in `fetches`.",
    );
  }
  const array = TYPES[name][1];
  return new Tensor(name, array ? new array(elements.buffer as ArrayBuffer) : decodeStrings(elements), shape);
}

/** Fills an output that the caller has allocated. */
export function copyInto(destination: Tensor, result: Tensor, name: string): void {
  const elements = elementsOf(destination, "output", name);
  const [given, needed] = [destination, result].map(({ type, dims }) => `${type}[${dims.join(", ")}]`);
  if (given !== needed)
    throw new Error(`The output '${name}' is ${needed}, but \`fetches\` has ${given} for it.`);
  const { data } = result;
  if (Array.isArray(data)) data.forEach((text, i) => (elements[i] = text));
  else (elements as Uint8Array).set(bytesOf(data));
}

export function metadataOf({ name, kind, elementType, shape }: ValueInfo): InferenceSession.ValueMetadata {
  const type = NAMES.get(elementType);
  return type && kind.startsWith("tensor(")
    ? { name, isTensor: true, type, shape }
    : { name, isTensor: false };
}
