"""The steps by which a random graph grows. Each takes the graph and a value, and returns a new value."""

import numpy as np
from onnx import helper

from random_graphs.growing_graph import FEEDS, GrowingGraph, UnfitError, Value, evaluate, need

END = 2**63 - 1


def floats(x):
    need(x.dtype.kind == "f")
    return x


def any_axis(g, x):
    need(x.rank > 0)
    return g.random.randrange(-x.rank, x.rank)


def some_axes(g, rank):
    need(rank > 0)
    return [
        axis - g.pick(0, rank) for axis in g.random.sample(range(rank), g.random.randint(1, min(rank, 2)))
    ]


def partner(g, x):
    """An old value, a constant or an input that broadcasts with x."""

    def fits(y):
        pairs = zip(x.sizes[::-1], y.sizes[::-1], strict=False)
        return y.dtype == x.dtype and all(
            a == b or 1 in (a, b) for s, t in pairs for a, b in zip(s, t, strict=True)
        )

    if g.chance(0.4):
        return g.pick(x, *filter(fits, g.values))
    sizes = x.sizes[g.pick(0, 0, 0, 1, 1, x.rank - 1, x.rank) :]
    if g.chance(0.5):
        shape = [1] * g.chance(0.1) + [s[0] if len(set(s)) == 1 and g.chance(0.6) else 1 for s in sizes]
        return g.constant(np.full(shape, g.pick(0, 1)) if g.chance(0.2) else g.draw(shape, x.dtype), x.dtype)
    for axis, size in enumerate(sizes):
        if g.chance(0.25):
            sizes[axis] = tuple(g.pick(1, 3 if n == 1 else n) for n in size)
    return g.input(sizes, x.dtype)


def activation(g, x):
    floats(x)
    if g.chance(0.2):
        return g.node("Clip", x, g.pick(None, -1, 0, 0.5), g.pick(None, 0, 1, 6))
    op = g.pick(
        "Relu", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "HardSwish", "Neg", "Abs", "Identity"
    )
    return g.node(op, x)


def spelled_activation(g, x):
    gate = g.pick(
        lambda: g.node("Sigmoid", g.node("Mul", x, g.pick(1, 1.702))),
        lambda: g.node("Div", g.node("Clip", g.node("Add", x, g.pick(3, 3, 2)), 0, 6), 6),
        lambda: g.node("Mul", g.node("Add", g.node("Erf", g.node("Div", x, 2**0.5)), 1), g.pick(0.5, 0.5, 1)),
    )
    return g.node("Mul", g.pick(x, x, partner(g, floats(x))), gate())


def arithmetic(g, x):
    operands = g.random.sample([x, partner(g, x)], 2)
    if x.dtype.kind == "f" and g.chance(0.1):
        return g.node("Div", operands[0], g.node("Add", g.node("Abs", operands[1]), 1))
    if x.dtype.kind == "f" and g.chance(0.1):
        return g.node(g.pick("Sum", "Max"), *operands, partner(g, x))
    return g.node(g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Max", "Min"), *operands)


def selection(g, x):
    y = partner(g, x)
    need(x.exact and y.exact)
    return g.node("Where", g.node(g.pick("Less", "Equal", "GreaterOrEqual"), x, y), partner(g, x), y)


def cast_to(g, x, dtype):
    return g.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def cast(g, x):
    if x.exact and g.chance(0.5):
        x = cast_to(g, x, g.pick(np.int32, np.int64, np.int8, np.bool_) if x.scale < 100 else np.int64)
    whole = [np.int32, np.int64] if x.exact else []
    return cast_to(g, x, g.pick(np.float32, np.float32, np.float32, np.float16, np.float64, *whole))


def transpose(g, x):
    need(x.rank >= 2)
    axes = list(range(x.rank))
    usual = [[*axes[:-2], axes[-1], axes[-2]], [0, *axes[2:], 1], [0, axes[-1], *axes[1:-1]]]
    perm = g.pick(g.random.sample(axes, x.rank), *usual)
    y = g.node("Transpose", x, perm=perm) if g.chance(0.9) else g.node("Transpose", x)
    if g.chance(0.6):
        return y
    y = g.pick(activation, arithmetic, view, reshape)(g, y)
    return g.node("Transpose", y, perm=np.argsort(perm).tolist()) if y.rank == x.rank else transpose(g, y)


def view(g, x):
    units = [axis for axis, size in enumerate(x.sizes) if set(size) == {1}]
    if units and g.chance(0.6):
        return g.node("Squeeze", x, g.ints([g.pick(*units)]))
    if g.chance(0.3):
        return g.node("Flatten", x, axis=any_axis(g, x))
    return g.node("Unsqueeze", x, g.ints([g.random.randint(-x.rank - 1, x.rank)]))


def size_of(g, x, axis):
    axis %= x.rank
    return g.pick(
        lambda: g.node("Shape", x, start=axis, end=axis + 1),
        lambda: g.node("Slice", g.node("Shape", x), [axis], [axis + 1]),
        lambda: g.node("Unsqueeze", g.node("Gather", g.node("Shape", x), axis - x.rank), [0]),
    )()


def computed_size(g, x):
    """A vector of one small number, of either sign, that follows from shapes."""
    size = size_of(g, x, any_axis(g, x))
    for _ in range(g.pick(0, 1, 1, 2, 3)):
        y = g.pick(x, *g.values)
        other = (
            size_of(g, y, any_axis(g, y))
            if g.chance(0.4)
            else g.constant([g.pick(-3, -1, 1, 2, 3)], np.int64)
        )
        op = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Where", "Neg", "Abs", "Cast")
        need(op not in ("Div", "Mod") or all(array.all() for array in other.arrays))
        if op == "Where":
            size = g.node(
                op, g.node(g.pick("Equal", "Less", "Greater"), size, other), other, g.node("Neg", size)
            )
        elif op == "Cast":
            size = cast_to(g, cast_to(g, size, g.pick(np.int32, np.float32, np.bool_, np.uint8)), np.int64)
        else:
            size = g.node(op, size) if op in ("Neg", "Abs") else g.node(op, size, other)
    return size


def reshape_to(g, x, target, kept=0):
    y = g.node("Reshape", x, target, allowzero=int(g.chance(0.3)))
    # The optimiser takes a computed 0 for a size, not for a copy: see test_a_computed_zero_copies_a_size.
    pairs = zip(y.arrays, target.arrays, strict=True)
    need(not any(np.any((array.shape * (sizes == 0))[kept:]) for array, sizes in pairs))
    return y


def reshape(g, x):
    """Merges, splits or exchanges sizes."""
    need(x.rank > 0)
    axis = g.random.randrange(x.rank)
    sizes = [size_of(g, x, i) for i in range(x.rank)]
    if axis > 0 and g.chance(0.6):
        sizes[axis - 1 : axis + 1] = [g.node("Mul", sizes[axis - 1], sizes[axis])]
    elif all(n % 2 == 0 for n in x.sizes[axis]):
        sizes[axis : axis + 1] = g.random.sample(
            [g.node("Div", sizes[axis], [2]), g.constant([2], np.int64)], 2
        )
    else:
        g.random.shuffle(sizes)
    copies_first = axis > 1 and g.chance(0.3)
    if copies_first:
        sizes[0] = g.constant([0], np.int64)
    if g.chance(0.4):
        sizes[g.random.randrange(len(sizes))] = g.constant([-1], np.int64)
    y = reshape_to(g, x, g.node("Concat", *sizes, axis=0), kept=int(copies_first))
    if g.chance(0.7):
        return y
    return reshape_to(g, g.pick(activation, transpose, product, view)(g, y), g.node("Shape", x))


def from_sizes(g, x):
    size = computed_size(g, x)
    if g.chance(0.4):
        return g.node("Add", x, cast_to(g, size, x.dtype))
    if g.chance(0.5):
        return cast_to(
            g, g.node("Range", g.pick(0, 1), g.node("Squeeze", size, [0]), g.pick(1, 2, -1)), x.dtype
        )
    return g.node("Add", cast_to(g, g.node("ConstantOfShape", g.node("Shape", x)), x.dtype), partner(g, x))


def expand(g, x):
    if g.chance(0.25):
        need(x.rank > 0)
        return g.node("Tile", x, g.ints([g.pick(1, 1, 2) for _ in range(x.rank)]))
    y = g.node("Expand", x, g.node("Shape", partner(g, x)))
    return arithmetic(g, y) if g.chance(0.5) else y


def part(g, x):
    axis = any_axis(g, x)
    if g.chance(0.25):
        least = min(x.sizes[axis])
        need(least > 0)
        return g.node(
            "Gather", x, g.ints(g.numbers.integers(-least, least, g.pick((), (1,), (2,)))), axis=axis
        )
    if g.chance(0.15):  # NumPy and ONNX clamp other backward starts differently.
        return g.node("Slice", x, g.ints([-1]), g.ints([-END]), g.ints([axis]), g.ints([g.pick(-1, -2)]))

    def bound(*usual):
        if g.chance(0.1):
            return g.feed([np.array([g.pick(*usual)], np.int64) for _ in range(FEEDS)])
        return computed_size(g, x) if g.chance(0.3) else g.ints([g.pick(*usual)])

    return g.node(
        "Slice", x, bound(0, 0, 1, -2), bound(END, END, -1, 2, 5), g.ints([axis]), g.ints([g.pick(1, 1, 2)])
    )


def concat(g, x):
    axis = any_axis(g, x)
    sizes = x.sizes
    sizes[axis] = g.pick(g.size(), g.size(), (0,) * FEEDS)
    alike = [y for y in g.values if y.sizes == x.sizes and y.dtype == x.dtype]
    parts = [x, g.pick(x, *alike), g.input(sizes, x.dtype)]
    return g.node("Concat", *g.random.sample(parts, g.pick(2, 3)), axis=axis)


def split(g, x):
    axis = any_axis(g, x)
    need(min(x.sizes[axis]) >= 2)
    if g.chance(0.5):
        parts = g.node("Split", x, axis=axis, num_outputs=2, outputs=2)
    else:
        lengths = g.node("Concat", [1], g.node("Sub", size_of(g, x, axis), [1]), axis=0)
        parts = g.node("Split", x, lengths, axis=axis, outputs=2)
    g.values.append(g.pick(*parts))
    return g.pick(*parts)


def pad(g, x):
    axes = some_axes(g, x.rank)
    mode = g.pick("constant", "constant", "edge", "reflect", "wrap")
    need(mode == "constant" or all(min(x.sizes[axis]) > 2 for axis in axes))
    pads = g.ints([g.pick(0, 1, 2) for _ in axes * 2])
    return g.node("Pad", x, pads, g.pick(None, 0, 1), g.ints(axes), mode=mode)


def epilogue(g, y):
    for _ in range(g.pick(0, 1, 2, 3)):
        g.values.append(y)
        y = g.pick(arithmetic, arithmetic, arithmetic, activation, activation, batch_norm, view)(g, y)
    return y


def product(g, x):
    need(x.rank > 0)
    columns = g.pick(1, 3, 4, 17)
    if x.rank == 2 and g.chance(0.5):
        flip_a, flip_b = g.pick(0, 0, 1), g.pick(0, 1)
        weights = g.weights([x.fixed(1 - flip_a), columns][:: -1 if flip_b else 1], floats(x).dtype)
        bias = g.pick(None, g.weights(g.pick([], [columns], [1, columns]), x.dtype))
        scales = {"alpha": g.pick(1.0, 0.5), "beta": g.pick(1.0, 2.0)}
        return epilogue(g, g.node("Gemm", x, weights, bias, transA=flip_a, transB=flip_b, **scales))
    if g.chance(0.6):
        shape = g.pick([x.fixed(-1), columns], [x.fixed(-1), x.fixed(-1)], [x.fixed(-1)])
        return epilogue(g, g.node("MatMul", x, g.weights(shape, x.dtype)))
    y = g.pick(x, g.input([*x.sizes[g.pick(0, 1) : -2], g.size(), x.sizes[-1]], x.dtype))
    need(y.rank >= 2)
    return epilogue(
        g, g.node("MatMul", x, g.node("Transpose", y, perm=[*range(y.rank - 2), y.rank - 1, y.rank - 2]))
    )


def attention(g, x):
    need(floats(x).rank >= 2 and x.exact and min(x.sizes[-2]) > 0)
    length = g.pick(x.sizes[-2], g.size())
    batch = [g.pick(size, size, size, (1,) * FEEDS) for size in x.sizes[:-2]]
    keys, values = (g.input([*batch, length, x.sizes[-1]], x.dtype) for _ in range(2))
    scores = g.node("MatMul", x, g.node("Transpose", keys, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]))
    scores = g.node("Mul", scores, 0.25)
    if g.chance(0.6):
        scores = g.node("Add", scores, partner(g, scores))
    return g.node("MatMul", g.node("Softmax", scores, axis=g.pick(-1, -1, -1, -2)), values)


def window(g, x):
    """Attributes for a window that fits the image in every feed."""
    need(floats(x).rank in (3, 4) and all(min(size) > 0 for size in x.sizes[1:]))
    kernel = [g.pick(1, 2, 3, 3) for _ in x.sizes[2:]]
    pads = [g.random.randrange(k) for k in kernel * 2]
    need(all(min(x.sizes[2 + i]) + sum(pads[i :: len(kernel)]) >= k for i, k in enumerate(kernel)))
    return {"kernel_shape": kernel, "pads": pads, "strides": [g.pick(1, 1, 2) for _ in kernel]}


def convolution(g, x):
    if g.chance(0.2):
        x = pad(g, x)
    attributes = window(g, x)
    channels, kernel = x.fixed(1), attributes["kernel_shape"]
    group = g.pick(1, 1, channels, 2 - channels % 2)
    filters = g.pick(channels, group * g.pick(1, 2, 3))
    bias = g.pick(None, g.weights([filters], x.dtype))
    if group == 1 and g.chance(0.15):
        del attributes["pads"]
        y = g.node("ConvTranspose", x, g.weights([channels, filters, *kernel], x.dtype), bias, **attributes)
    else:
        weights = g.weights([filters, channels // group, *kernel], x.dtype)
        y = g.node("Conv", x, weights, bias, group=group, **attributes)
    return epilogue(g, y)


def separable_convolutions(g, x):
    for depthwise in g.pick([False, True], [True, False], [False, True, False]):
        attributes, channels = window(g, x), x.fixed(1)
        shape = [channels, 1, *attributes["kernel_shape"]]
        if not depthwise:
            attributes, shape = {}, [g.pick(1, 4, 9), channels, *[1] * (x.rank - 2)]
        weights = g.constant(g.draw(shape, x.dtype) / 2)
        x = g.node(
            "Conv", x, weights, g.weights(shape[:1], x.dtype), group=channels // shape[1], **attributes
        )
        x = g.pick(activation, activation, epilogue)(g, x)
    return x


def pool(g, x):
    attributes = window(g, x)
    need(max(array.size for array in x.arrays) < 400)  # The reference is slow.
    if g.chance(0.3):
        return g.node("GlobalAveragePool", x)
    # On an input smaller than the window, the reference has no output where ONNX Runtime and we have one.
    need(all((np.array(array.shape[2:]) >= attributes["kernel_shape"]).all() for array in x.arrays))
    if g.chance(0.5):
        return g.node("AveragePool", x, count_include_pad=g.pick(0, 1), **attributes)
    return g.node("MaxPool", x, kernel_shape=attributes["kernel_shape"], strides=attributes["strides"])


def resize(g, x):
    need(floats(x).rank in (3, 4) and all(0 < array.size < 100 for array in x.arrays))
    scales = g.constant([1, 1, *(g.pick(1, 2) for _ in x.sizes[2:])], np.float32)
    return g.node("Resize", x, None, scales, mode=g.pick("nearest", "linear"))


def reduction(g, x):
    axes = some_axes(g, x.rank)
    op = g.pick("ReduceSum", "ReduceMax", "ReduceMin", *["ReduceMean", "ReduceL2"] * (x.dtype.kind == "f"))
    need(op == "ReduceSum" or all(min(x.sizes[axis]) > 0 for axis in axes))
    return g.node(op, x, g.pick(*[g.ints(axes)] * 7, None), keepdims=g.pick(0, 1, 1))


def steady(x):
    """Softmax and the norms would magnify the rounding of large values."""
    need(floats(x).scale < 30)
    return x


def softmax(g, x):
    axis = any_axis(g, steady(x))
    if g.chance(0.6):
        return g.node(g.pick("Softmax", "LogSoftmax"), x, axis=axis)
    powers = g.node("Exp", g.node("Sub", x, g.node("ReduceMax", x, g.ints([axis]))))
    return g.node("Div", powers, g.node("ReduceSum", powers, g.ints([g.pick(axis, axis, -1)])))


def norm(g, x):
    axis = any_axis(g, steady(x))
    if g.chance(0.3):
        row = [x.fixed(i) for i in range(axis % x.rank, x.rank)]
        bias = g.pick(None, g.weights(row, x.dtype))
        return epilogue(
            g, g.node("LayerNormalization", x, g.weights(row, x.dtype), bias, axis=axis, epsilon=0.5)
        )
    axes = g.ints(g.pick([-1], [axis], some_axes(g, x.rank)))
    if g.chance(0.6):
        x = g.node("Sub", x, g.node("ReduceMean", x, axes))
    variance = g.node("ReduceMean", g.node("Pow", x, 2), axes, keepdims=int(g.chance(0.9)))
    return epilogue(g, g.node("Div", x, g.node("Sqrt", g.node("Add", variance, 0.5))))


def batch_norm(g, x):
    shape = [floats(x).fixed(1)]
    variance = g.constant(np.abs(g.draw(shape, x.dtype)) + 1)
    return g.node("BatchNormalization", x, *(g.weights(shape, x.dtype) for _ in range(3)), variance)


def heads(g, x):
    """Self-attention whose last axis is split into heads, and joined again."""
    need(floats(x).rank == 3 and x.exact and x.fixed(2) % 2 == 0 and min(x.sizes[1]) > 0)

    def split_heads(y, perm):
        target = g.node("Concat", g.node("Shape", y, end=2), [2, x.fixed(2) // 2], axis=0)
        return g.node("Transpose", reshape_to(g, y, target), perm=perm)

    keys, values = (g.pick(x, g.input(x.sizes, x.dtype)) for _ in range(2))
    scores = g.node("MatMul", g.node("Div", split_heads(x, [0, 2, 1, 3]), 4), split_heads(keys, [0, 2, 3, 1]))
    if g.chance(0.5):
        scores = g.node("Add", scores, partner(g, scores))
    if g.chance(0.4):
        scores = g.node(
            "Where", cast_to(g, g.input(scores.sizes[g.pick(0, 2, 3) :], np.int32), bool), scores, -9
        )
    y = g.node("MatMul", g.node("Softmax", scores), split_heads(values, [0, 2, 1, 3]))
    need(y.rank == 4)
    return reshape_to(g, g.node("Transpose", y, perm=[0, 2, 1, 3]), g.node("Shape", x))


def quantized(g, x):
    """Operators between pairs of QuantizeLinear and DequantizeLinear. Powers of two keep the sums exact."""
    need(x.exact and x.dtype == np.float32)
    dtype = g.pick(np.int8, np.uint8)

    def round_trip(y):
        zero = g.constant(np.iinfo(dtype).min + g.pick(0, 5, 128, 128), dtype)
        scale = g.constant(g.pick(0.125, 0.25, 0.25), np.float32)
        return g.node("DequantizeLinear", g.node("QuantizeLinear", y, scale, zero), scale, zero)

    def weights(shape, axis):
        scales = g.constant(0.5 ** g.numbers.integers(1, 4, g.pick((), shape[axis])), np.float32)
        return g.node("DequantizeLinear", g.constant(g.draw(shape, np.int8)), scales, axis=axis)

    def convolve(y):
        attributes, channels = window(g, y), y.fixed(1)
        group = g.pick(1, 1, channels)
        w = weights([channels, channels // group, *attributes["kernel_shape"]], 0)
        return g.node("Conv", y, w, g.pick(None, g.weights([channels], y.dtype)), group=group, **attributes)

    def combine(y):
        other = partner(g, y)
        need(other.exact)
        return g.node(g.pick("Add", "Mul"), y, round_trip(other))

    def multiply(y):
        return g.node("MatMul", y, weights([y.fixed(-1), g.pick(1, 3, 17)], 1))

    y = round_trip(x)
    for _ in range(g.pick(1, 2, 3)):
        y = g.pick(convolve, convolve, combine, multiply, lambda y: g.pick(view, part)(g, y))(y)
        y = round_trip(g.node("Relu", y) if g.chance(0.3) else y)
    return y


def subgraph(g, x, inputs, finish):
    """Grows a body from x. Returns it and its outputs."""
    need(g.depth < 2)
    outer = g.nodes, g.values
    g.nodes, g.values, g.depth = [], [*g.values, x], g.depth + 1
    try:
        outputs = [g.node("Identity", y) for y in finish(grow(g, x, g.pick(0, 1, 2, 3)))]
        infos = [[helper.make_empty_tensor_value_info(y.name) for y in side] for side in (inputs, outputs)]
        return helper.make_graph(g.nodes, "body", *infos), outputs
    finally:
        (g.nodes, g.values), g.depth = outer, g.depth - 1


def branch(g, x):
    condition = g.pick(
        lambda: g.feed([np.array(g.chance(0.5)) for _ in range(FEEDS)]),
        lambda: g.constant(g.chance(0.5)),
        lambda: g.node("Greater", computed_size(g, x), 2),
    )()
    (then, (a,)), (otherwise, (b,)) = (subgraph(g, x, [], lambda y: [cast_like(g, y, x)]) for _ in range(2))
    node = helper.make_node("If", [condition.name], [next(g.names)], then_branch=then, else_branch=otherwise)
    return g.adopt(
        node, [[(a if taken else b).arrays[i]] for i, taken in enumerate(condition.arrays)], [a, b]
    )[0]


def cast_like(g, y, x):
    need(y.exact or x.dtype.kind == "f")
    return y if y.dtype == x.dtype else cast_to(g, y, x.dtype)


def loop(g, x):
    """Carries a value of steady shape and a list that grows, and scans a third."""
    need(g.depth == 0)
    counts = [g.pick(1, 2, 3) for _ in range(FEEDS)]
    trips = g.feed([np.array(count, np.int64) for count in counts])
    start = g.constant([], steady(x).dtype)
    trip, going, state, log = inputs = [
        Value(next(g.names), arrays, exact=False, precision=x.precision, scale=x.scale)
        for arrays in ([np.array(0, np.int64)] * FEEDS, [np.array(True)] * FEEDS, x.arrays, start.arrays)
    ]

    def finish(y):
        y = cast_like(g, y, x)
        step = y if y.sizes == x.sizes else g.node("ReduceMax", y, keepdims=0)
        following = g.node("Sub", g.node("Tanh", step), g.pick(state, x))
        entry = g.node("Reshape", g.node("Add", y, cast_to(g, trip, x.dtype)), g.ints([-1]))
        return [going, following, g.node("Concat", log, entry, axis=0), y]

    body, outputs = subgraph(g, state, inputs, finish)
    visible = [x, *g.values, *g.constants, *(value for value, _ in g.inputs)]
    runs = []
    for i, count in enumerate(counts):
        carried, scanned = [value.arrays[i] for value in inputs[1:]], []
        for number in range(count):
            feed = dict(
                zip((value.name for value in inputs), [np.array(number, np.int64), *carried], strict=True)
            )
            *carried, last = evaluate(body, {value.name: value.arrays[i] for value in visible} | feed)
            scanned.append(last)
        runs.append([*carried[1:], np.stack(scanned)])
    names = [next(g.names) for _ in range(3)]
    node = helper.make_node("Loop", [trips.name, g.constant(True).name, x.name, start.name], names, body=body)
    results = g.adopt(node, runs, outputs)
    g.values.append(g.pick(*results))
    return g.pick(*results)


ANYWHERE = [
    activation,
    arithmetic,
    arithmetic,
    cast,
    transpose,
    view,
    reshape,
    part,
    concat,
    split,
    reduction,
]
THEMES = [
    [transpose, transpose, transpose, view, view, reshape, reshape, expand, selection],
    [reshape, from_sizes, from_sizes, part, part, expand, pad, branch],
    [convolution, convolution, separable_convolutions] * 3
    + [pool, pool, resize, pad, softmax, norm, batch_norm, spelled_activation],
    [product] * 5 + [attention, heads, heads, heads, norm, norm, softmax, spelled_activation],
    [arithmetic] * 4 + [activation, activation, spelled_activation, selection, cast, cast, expand],
    [quantized] * 8 + [convolution, pool, transpose],
    [branch, branch, loop, loop, product, convolution, from_sizes],
]


def grow(g, x, count):
    """Takes up to `count` steps, mostly from the latest value, which it returns."""
    for _ in range(count * 4):
        if count == 0:
            break
        marks = [(items, len(items)) for items in (g.nodes, g.inputs, g.constants, g.values)]
        try:
            x = g.pick(*g.steps)(g, x if g.chance(0.8) else g.pick(*g.values))
        except UnfitError:
            for items, length in marks:
                del items[length:]
        else:
            g.values.append(x)
            count -= 1
    return x


def random_case(seed):
    """A model, its feeds, and its outputs as `Value`s."""
    g = GrowingGraph(seed)
    theme = THEMES[seed % len(THEMES)]
    g.steps = ANYWHERE + theme * 2
    sizes = [g.size() for _ in range(g.pick(3, 4, 4) if convolution in theme else g.pick(1, 2, 2, 3, 3, 4))]
    if convolution in theme or product in theme:
        sizes[1 if convolution in theme else -1] = (g.pick(1, 2, 4, 6),) * FEEDS
    while np.prod(sizes, axis=0).max() > 600:
        sizes[np.max(sizes, axis=1).argmax()] = (2,) * FEEDS
    g.values.append(g.input(sizes, g.pick(*[np.float32] * 8, np.float16, np.float64)))
    last = grow(g, g.values[0], g.pick(2, 4, 6, 9))
    read = {name for node in g.nodes for name in node.input}
    outputs = list(dict.fromkeys([last, *(y for y in g.values if y.name not in read or g.chance(0.08))]))
    feeds = [{value.name: value.arrays[i] for value, _ in g.inputs} for i in range(FEEDS)]
    return g.model(outputs), feeds, outputs
