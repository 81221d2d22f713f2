"""Small transformer encoders, in the ways in which their masks, attention and heads are spelled."""

import tempfile
from pathlib import Path

import numpy as np

import sardonyx
from support import parse

WIDTH, HEADS, WORDS = 16, 2, 50
LOWEST = np.finfo(np.float32).min

#: Nodes before the layers, and nodes that make the scores `{s}` of the products `{r}`.
_ADDED = "{s} = Add({r}, terms)"
_TERMS = "m4 = Unsqueeze(mask, one_two) mf = Cast<to=1>(m4) gone = Sub(one_f, mf) "
_PLACES = """length = Gather(ids_shape, one_i) places = Range(zero_i, length, one_i)
    column = Unsqueeze(places, one) ahead = Sub(places, column)
    m4 = Unsqueeze(mask, one_two) real = Cast<to=9>(m4) """
MASKS = {
    "added": (_TERMS + "terms = Mul(gone, low)", _ADDED),
    "subtracted": (_TERMS + "high = Neg(low) terms = Mul(gone, high)", "{s} = Sub({r}, terms)"),
    "clamped": (_TERMS + "terms = Mul(gone, low)", "{s}a = Add({r}, terms) {s} = Max({s}a, lowest)"),
    "filled": ("m4 = Unsqueeze(mask, one_two) hide = Equal(m4, zero_i)", "{s} = Where(hide, low, {r})"),
    "expanded": (
        """m4 = Unsqueeze(mask, one_two) b = Shape<end=1>(mask) n = Shape<start=1>(ids)
        square = Concat<axis=0>(b, one, n, n) all = Expand(m4, square) keep = Cast<to=9>(all)
        terms = Where(keep, zero_f, low)""",
        _ADDED,
    ),
    "by_layer": (
        "hide = Equal(mask, zero_i)",
        """{s}b = Shape<end=1>({r}) {s}n = Shape<start=3>({r}) {s}t = Concat<axis=0>({s}b, one, one, {s}n)
        {s}h = Reshape(hide, {s}t) {s} = Where({s}h, low, {r})""",
    ),
    "window": (
        _PLACES
        + """far = Abs(ahead) near = Less(far, three_i) keep = And(real, near)
        terms = Where(keep, zero_f, low)""",
        _ADDED,
    ),
    "causal": (
        _PLACES + "past = LessOrEqual(ahead, zero_i) keep = And(real, past) terms = Where(keep, zero_f, low)",
        _ADDED,
    ),
    "biased": (
        _PLACES + """af = Cast<to=1>(ahead) bias = Mul(af, slopes) terms = Where(real, zero_f, low)""",
        "{s}a = Add({r}, bias) {s} = Add({s}a, terms)",
    ),
}

_MASK3 = "m3 = Unsqueeze(mask, last) "
_EXPANDED = _MASK3 + "hs = Shape(h) me = Expand(m3, hs) w = Cast<to=1>(me) "
_LAST = "counts = ReduceSum<keepdims=0>(mask, one) ends = Sub(counts, one_i) "
_NUMBERS = "sequences = Gather(ids_shape, zero_i) each = Range(zero_i, sequences, one_i) "
#: Nodes that make `y` of the hidden states `h`.
HEADS_BY_NAME = {
    "mean": _EXPANDED
    + """hw = Mul(h, w) total = ReduceSum<keepdims=0>(hw, one) count = ReduceSum<keepdims=0>(w, one)
    least = Clip(count, tiny) y = Div(total, least)""",
    "sum": _MASK3 + "w = Cast<to=1>(m3) hw = Mul(w, h) y = ReduceSum<keepdims=0>(hw, one)",
    "max": _EXPANDED + "no = Equal(w, zero_f) hw = Where(no, lowest, h) y = ReduceMax<keepdims=0>(hw, one)",
    "kept": _MASK3 + "yes = Cast<to=9>(m3) y = Where(yes, h, zero_f)",
    "product": "m3 = Unsqueeze(mask, one) w = Cast<to=1>(m3) y = MatMul(w, h)",
    "einsum": 'w = Cast<to=1>(mask) y = Einsum<equation="bsd,bs->bd">(h, w)',
    "first": "y = Gather<axis=1>(h, zero_i)",
    "last_slice": "logits = MatMul(h, output) y = Slice(logits, last, huge, one)",
    "last_of_each": _LAST
    + """e3 = Unsqueeze(ends, one_two) ee = Expand(e3, one_row) y = GatherElements<axis=1>(h, ee)""",
    "last_by_pairs": _LAST
    + _NUMBERS
    + """which = Unsqueeze(each, one) at = Unsqueeze(ends, one) pairs = Concat<axis=1>(which, at)
    y = GatherND(h, pairs)""",
    "last_flattened": _LAST
    + _NUMBERS
    + """hs = Shape(h) stride = Gather(hs, one_i) starts = Mul(each, stride) rows = Add(starts, ends)
    flat = Flatten<axis=2>(h) y = Gather(flat, rows)""",
}

_ROTATION = """angles = Mul(places_f, turns) cos = Cos(angles) sin = Sin(angles)"""


def _spelled_attention(i, masking, rotates):
    nodes = ""
    for x in "qkv":
        nodes += f"{x}4{i} = Reshape({x}{i}, split) {x}t{i} = Transpose<perm=[0,2,1,3]>({x}4{i}) "
        if x == "v" or not rotates:
            nodes += f"{x}h{i} = Identity({x}t{i}) "
            continue
        nodes += f"""{x}a{i}, {x}b{i} = Split<axis=-1, num_outputs=2>({x}t{i}) {x}n{i} = Neg({x}b{i})
            {x}r{i} = Concat<axis=-1>({x}n{i}, {x}a{i}) {x}c{i} = Mul({x}t{i}, cos)
            {x}s{i} = Mul({x}r{i}, sin) {x}h{i} = Add({x}c{i}, {x}s{i}) """
    return f"""{nodes} kk{i} = Transpose<perm=[0,1,3,2]>(kh{i}) raw{i} = MatMul(qh{i}, kk{i})
        r{i} = Div(raw{i}, three_f) {masking.format(r=f"r{i}", s=f"s{i}")} p{i} = Softmax(s{i})
        c{i} = MatMul(p{i}, vh{i}) t{i} = Transpose<perm=[0,2,1,3]>(c{i}) a{i} = Reshape(t{i}, merge)"""


def encoder(head, mask="added", *, attention="spelled", low=LOWEST, gain=1, layers=2, outputs="y", seed=0):
    """Its inputs are `ids` and `mask`. The last word's embedding is NaN. `gain` scales the queries."""
    generator = np.random.default_rng(seed)

    def floats(*shape, scale=0.3):
        return (generator.standard_normal(shape) * scale).astype(np.float32)

    integers = {"one": [1], "last": [-1], "one_two": [1, 2], "huge": [2**62], "one_row": [1, 1, WIDTH]}
    integers |= {"zero_i": 0, "one_i": 1, "three_i": 3, "split": [0, 0, HEADS, -1], "merge": [0, 0, WIDTH]}
    reals = {"zero_f": 0, "one_f": 1, "three_f": 3, "tiny": 1e-9, "low": low, "lowest": LOWEST}
    constants = integers | {name: np.float32(value) for name, value in reals.items()}
    constants |= {"table": floats(WORDS, WIDTH), "output": floats(WIDTH, 7), "slopes": floats(HEADS, 1, 1)}
    constants |= {"gamma": 1 + floats(WIDTH), "beta": floats(WIDTH), "turns": floats(WIDTH // HEADS)}
    constants["table"][-1] = np.nan

    def linear(name, x, rows, columns, scale=0.3):
        constants.update({f"{name}_w": floats(rows, columns, scale=scale), f"{name}_b": floats(columns)})
        return f"{name}_p = MatMul({x}, {name}_w) {name} = Add({name}_p, {name}_b) "

    before, masking = MASKS[mask]
    body = f"ids_shape = Shape(ids) {before} e = Gather(table, ids) x0 = LayerNormalization(e, gamma, beta) "
    body += (
        """mask32 = Cast<to=6>(mask) tokens = Gather(ids_shape, one_i) order = Range(zero_i, tokens, one_i)
        order_2 = Unsqueeze(order, one) places_f = Cast<to=1>(order_2) """
        + _ROTATION
        + " "
    )
    fused = f"num_heads={HEADS}, mask_filter_value={float(low):e}"
    for i in range(layers):
        x = f"x{i}"
        if attention == "projected":
            constants |= {f"qkv{i}": floats(WIDTH, 3 * WIDTH), f"qkv_b{i}": floats(3 * WIDTH)}
            body += f"a{i} = com.microsoft.Attention<{fused}>({x}, qkv{i}, qkv_b{i}, mask32) "
        else:
            body += "".join(linear(f"{y}{i}", x, WIDTH, WIDTH, 0.3 * gain ** (y == "q")) for y in "qkv")
            operands = f"q{i}, k{i}, v{i}"
            body += {
                "multi_head": f'a{i} = com.microsoft.MultiHeadAttention<{fused}>({operands}, "", mask32)',
                "standard": f"a{i} = Attention<q_num_heads={HEADS}, kv_num_heads={HEADS}>({operands}, terms)",
            }.get(attention) or _spelled_attention(i, masking, attention == "rotary")
        body += " " + linear(f"o{i}", f"a{i}", WIDTH, WIDTH)
        body += f"sum{i} = Add(o{i}, {x}) n{i} = LayerNormalization(sum{i}, gamma, beta) "
        body += (
            linear(f"u{i}", f"n{i}", WIDTH, 24) + f"g{i} = Gelu(u{i}) " + linear(f"d{i}", f"g{i}", 24, WIDTH)
        )
        body += f"all{i} = Add(d{i}, n{i}) x{i + 1} = LayerNormalization(all{i}, gamma, beta) "
    body += f"h = Identity(x{layers}) {HEADS_BY_NAME.get(head, head)}"
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    return parse(f"g (int64[b,s] ids, int64[b,s] mask) => ({results}) {{ {body} }}", opset=23, **constants)


def padded(lengths, tokens=None, padding="right", seed=0):
    """A feed of sequences with that many real tokens, which come first, last or anywhere."""
    generator = np.random.default_rng(seed)
    mask = np.arange(tokens or max(lengths)) < np.array(lengths)[:, None]
    mask = {"right": mask, "left": mask[:, ::-1], "holes": generator.permuted(mask, axis=1)}[padding]
    return {"ids": generator.integers(WORDS - 1, size=mask.shape), "mask": mask.astype(np.int64)}


def steps_of(model, feed, outputs=None, **config):
    """The profile of one run."""
    with tempfile.TemporaryDirectory() as folder:
        options = sardonyx.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "trace"))
        for key, value in config.items():
            options.add_session_config_entry(key, value)
        session = sardonyx.InferenceSession(model.SerializeToString(), options)
        session.run(outputs, feed)
        steps = session._sess.step_profiles()
        session.end_profiling()
    return steps


def share_of_work(model, feed, outputs=None, **config):
    """How much of their products' arithmetic is left."""

    def work(**entries):
        steps = steps_of(model, feed, outputs, **entries)
        return sum(step["flops"] for step in steps if "Attention" not in step["op_type"])

    return work(**config) / work(**{"optimization.disable_specified_optimizers": "UnusedRowSkipping"})
