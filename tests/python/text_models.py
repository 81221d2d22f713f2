"""Tiny GPT, T5 and Whisper models inside the search operators, laid out as ONNX Runtime's exporters do."""

import numpy as np
import onnx.parser
from onnx import helper, numpy_helper

from support import parse, random

VOCABULARY, HEADS, SIZE, LAYERS = 24, 2, 4, 2
WIDTH = HEADS * SIZE
PAD, START, END = 0, 1, 2
BEAM_INPUTS = (
    "input_ids max_length min_length num_beams num_return_sequences length_penalty repetition_penalty "
    "vocab_mask prefix_vocab_mask attention_mask decoder_input_ids logits_processor cross_qk_layer_head "
    "extra_decoding_ids temperature"
)
SINGLE_INPUTS = (
    "input_ids max_length min_length repetition_penalty vocab_mask prefix_vocab_mask attention_mask "
    "presence_mask seed"
)
LOGITS = f"float[b, s, {VOCABULARY}] logits"
HIDDEN = f"float[b, e, {WIDTH}] encoder_hidden_states"


def weights():
    """The subgraphs capture these. For Whisper, ONNX Runtime needs both to capture the same ones."""
    shapes = {"words": (VOCABULARY, WIDTH), "places": (64, WIDTH), "head": (WIDTH, VOCABULARY)}
    shapes |= {"mixer": (WIDTH, 3 * WIDTH), "offset": (3 * WIDTH,)}
    shapes |= {f"w{i}": (WIDTH, WIDTH) for i in range(2)}
    found = {name: random(*shape, seed=i) * 0.6 for i, (name, shape) in enumerate(shapes.items())}
    found["liking"] = np.float32(np.arange(VOCABULARY) == END) * 0.5  # So that some sequences end early.
    return found


def graph(inputs, outputs, lines):
    return onnx.parser.parse_graph(
        f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}"
    )


def head(x):
    return f"bent = Sin({x}) projected = MatMul(bent, head) logits = Add(projected, liking)"


def gpt_decoder(*, fixed_caches=False):
    cache = f"float[2, b, {HEADS}, %s, {SIZE}] %s"
    lines = ["w = Gather(words, input_ids) p = Gather(places, position_ids) x0 = Add(w, p)"]
    options = f"num_heads = {HEADS}, unidirectional = 1, past_present_share_buffer = {int(fixed_caches)}"
    held = ', "", past_sequence_length' if fixed_caches else ""
    for i in range(LAYERS):
        lines += [
            f"a{i}, present_{i} = com.microsoft.Attention<{options}>",
            f"(x{i}, mixer, offset, attention_mask, past_{i}{held}) x{i + 1} = Add(x{i}, a{i})",
        ]
    inputs = ["int32[b, s] input_ids", "int32[b, s] position_ids", "int32[b, t] attention_mask"]
    inputs += [cache % ("q", f"past_{i}") for i in range(LAYERS)]
    inputs += ["int32[1] past_sequence_length"] if fixed_caches else []
    outputs = [LOGITS, *(cache % ("t", f"present_{i}") for i in range(LAYERS))]
    return graph(inputs, outputs, [*lines, head(f"x{LAYERS}")])


def caches(tense, kind, length):
    return [
        f"float[b, {HEADS}, {length}, {SIZE}] {tense}_{part}_{kind}_{i}"
        for i in range(LAYERS)
        for part in ("key", "value")
    ]


def decoder_layers(
    tokens, mask, cross, past="", attention="MultiHeadAttention", options="unidirectional = 1"
):
    """`past` holds the inputs after the values, with {i} for the layer."""
    lines = [f"x0 = Gather(words, {tokens})"]
    for i in range(LAYERS):
        lines += [
            f"k{i} = MatMul(x{i}, w0) v{i} = MatMul(x{i}, w1)",
            f"a{i}, present_key_self_{i}, present_value_self_{i} = com.microsoft.{attention}",
            f"<num_heads = {HEADS}, {options}>(x{i}, k{i}, v{i}{past.format(i=i)}) y{i} = Add(x{i}, a{i})",
            f"c{i} = com.microsoft.MultiHeadAttention<num_heads = {HEADS}>",
            f"(y{i}, {cross}_key_cross_{i}, {cross}_value_cross_{i}{mask}) x{i + 1} = Add(y{i}, c{i})",
        ]
    return [*lines, head(f"x{LAYERS}")]


def encoder_and_decoder(*, whisper=False, cross_only=False, fixed_caches=False):
    """The attributes `encoder` and `decoder`."""
    masks = [] if whisper else ["int32[b, e] encoder_attention_mask"]
    mask = "" if whisper else ', "", encoder_attention_mask'
    source = f"float[b, {WIDTH}, e]" if whisper else "int32[b, e]"
    reading = "Transpose<perm = [0, 2, 1]>(" if whisper else "Gather(words, "
    lines = [f"encoder_hidden_states = {reading}encoder_input_ids)"]
    lines.append(f"split = Constant<value_ints = [0, 0, {HEADS}, {SIZE}]>()")
    for name, weight in [
        (f"{part}_cross_{i}", (i + j) % 2) for i in range(LAYERS) for part, j in (("key", 1), ("value", 2))
    ]:
        lines += [
            f"flat_{name} = MatMul(encoder_hidden_states, w{weight})",
            f"split_{name} = Reshape(flat_{name}, split)",
            f"present_{name} = Transpose<perm = [0, 2, 1, 3]>(split_{name})",
        ]
    inputs, outputs = [f"{source} encoder_input_ids", *masks], caches("present", "cross", "e")
    if not cross_only:
        inputs.append("int32[b, s] decoder_input_ids")
        outputs = [LOGITS, HIDDEN, *caches("present", "self", "s"), *outputs]
        lines += decoder_layers("decoder_input_ids", mask, "present")
    encoder = graph(inputs, outputs, lines)

    inputs = ["int32[b, 1] input_ids", *masks, *([] if cross_only else [HIDDEN])]
    inputs += [*caches("past", "self", "q"), *caches("past", "cross", "e")]
    past = "past_key_self_{i}, past_value_self_{i}"
    if fixed_caches:
        inputs += ["int32[1] past_sequence_length", "int32[1] beam_width", "int32[n, w, m] cache_indirection"]
        past = f', "", "", {past}, past_sequence_length, beam_width, cache_indirection'
        masked = ("DecoderMaskedMultiHeadAttention", "past_present_share_buffer = 1")
        lines = decoder_layers("input_ids", mask, "past", past, *masked)
    else:
        lines = decoder_layers("input_ids", mask, "past", f', "", "", "", {past}')
    return {"encoder": encoder, "decoder": graph(inputs, [LOGITS, *caches("present", "self", "t")], lines)}


def feed_of(**values):
    """Numbers become lists of one, and all is of 32 bits."""
    arrays = {name: np.atleast_1d(value) for name, value in values.items() if value is not None}
    return {name: x.astype(np.float32 if x.dtype.kind == "f" else np.int32) for name, x in arrays.items()}


def search_model(op, feed, outputs=("sequences",), **attributes):
    """A model of one search operator, with the inputs that the feed has."""
    order = (BEAM_INPUTS if "Beam" in op else SINGLE_INPUTS).split()
    names = [name if name in feed else "" for name in order[: max(map(order.index, feed)) + 1]]
    attributes = {"eos_token_id": END, "pad_token_id": PAD, **attributes}
    model = parse("g () => () {}", opset=17)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights().items())
    model.graph.node.append(helper.make_node(op, names, outputs, domain="com.microsoft", **attributes))
    for name, x in feed.items():
        element = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, element, [None] * x.ndim))
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs if name)
    return model
