// A walk over a box of elements, with strides of its own in each operand. Axes are listed innermost first.

layout(push_constant) uniform Parameters {
  uint count;
  uint rank;
  uint sizes[kBoxAxes - 1];  // The outermost size follows from the count.
  int offsets[kBoxOperands];
  int strides[kBoxAxes * kBoxOperands];
  float alpha;
  float beta;
};

ivec4 strides_along(uint axis) {
  const uint first = axis * kBoxOperands;
  return ivec4(strides[first], strides[first + 1], strides[first + 2], strides[first + 3]);
}

// Where element `i` of the box lies in each operand.
ivec4 positions_of(uint i) {
  ivec4 positions = ivec4(offsets[0], offsets[1], offsets[2], offsets[3]);
  uint axis = 0;
  for (; axis + 1 < rank; ++axis) {
    const uint outer = i / sizes[axis];
    positions += int(i - outer * sizes[axis]) * strides_along(axis);
    i = outer;
  }
  return positions + int(i) * strides_along(axis);
}
