// Tensors as JSON, in the form that ../tab.py reads and writes.

/** @typedef {typeof import("onnxruntime-common")} Runtime */
/** @typedef {import("onnxruntime-common").Tensor} Tensor */
/** @typedef {{ type: Tensor["type"], dims: readonly number[], data: string | string[] }} Encoded */

const ARRAYS = {
  bool: Uint8Array,
  float16: Float16Array,
  float32: Float32Array,
  float64: Float64Array,
  int4: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint4: Uint8Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

/**
 * @param {Runtime} ort
 * @param {Record<string, Encoded>} tensors
 * @returns {Record<string, Tensor>}
 */
export function decode(ort, tensors) {
  const entries = Object.entries(tensors).map(([name, { type, dims, data }]) => {
    if (type === "string" || Array.isArray(data)) {
      return /** @type {const} */ ([name, new ort.Tensor("string", /** @type {string[]} */ (data), dims)]);
    }
    const elements = /** @type {Tensor["data"]} */ (new ARRAYS[type](Uint8Array.fromBase64(data).buffer));
    return /** @type {const} */ ([name, new ort.Tensor(type, elements, dims)]);
  });
  return Object.fromEntries(entries);
}

/**
 * @param {Readonly<Record<string, Tensor>>} tensors
 * @returns {Record<string, Encoded>}
 */
export function encode(tensors) {
  const entries = Object.entries(tensors).map(([name, { type, dims, data }]) => {
    const text = Array.isArray(data)
      ? data
      : new Uint8Array(data.buffer, data.byteOffset, data.byteLength).toBase64();
    return /** @type {const} */ ([name, { type, dims, data: text }]);
  });
  return Object.fromEntries(entries);
}
