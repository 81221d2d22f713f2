"""A small language model in the form that genai's builder gives, with its cache on the device."""

import numpy as np
import pytest

from support import assert_same, parse, random
from support import session as cpu_session
from vulkan.decoding import Decoder
from vulkan.on_device import VULKAN, session

VOCABULARY, WIDTH, HEADS, KEY_HEADS, HEAD_SIZE, CAPACITY, LAYERS = 96, 64, 4, 2, 16, 48, 2


def language_model():
    generator = np.random.default_rng(0)
    angles = np.outer(np.arange(CAPACITY), 0.5 ** np.arange(HEAD_SIZE // 2)).astype(np.float32)
    weights = {"cos": np.cos(angles), "sin": np.sin(angles), "norm": 1 + random(WIDTH) / 8}
    weights |= {"axes": np.int64([1]), "one": np.int64(1), "table_shape": np.int64([VOCABULARY, -1])}

    def product(y, x, columns):
        blocks = (columns, WIDTH // 32)
        weights[f"{y}_codes"] = generator.integers(0, 256, (*blocks, 16), np.uint8)
        weights[f"{y}_scales"] = generator.uniform(0.01, 0.05, blocks).astype(np.float32)
        sizes = f"K={WIDTH}, N={columns}, bits=4, block_size=32"
        return f"{y} = com.microsoft.MatMulNBits<{sizes}>({x}, {y}_codes, {y}_scales)"

    def norm(y, total, x, added):
        return f'{y}, "", "", {total} = com.microsoft.SkipSimplifiedLayerNormalization({x}, {added}, norm)'

    nodes = """
        sum = ReduceSum<keepdims=0>(attention_mask, axes) less = Sub(sum, axes) last = Cast<to=6>(less)
        sizes = Shape(attention_mask) size = Gather(sizes, one) total = Cast<to=6>(size)
        table = Reshape(logits_codes, table_shape)
        h0 = com.microsoft.GatherBlockQuantized<bits=4, block_size=32>(table, input_ids, logits_scales)
        n0 = SimplifiedLayerNormalization(h0, norm)
    """
    caches = [f"{i}.{part}" for i in range(LAYERS) for part in ("key", "value")]
    for i in range(LAYERS):
        nodes += f"""
            {product(f"qkv{i}", f"n{i}", (HEADS + 2 * KEY_HEADS) * HEAD_SIZE)}
            a{i}, "present.{i}.key", "present.{i}.value" = com.microsoft.GroupQueryAttention
                <num_heads={HEADS}, kv_num_heads={KEY_HEADS}, do_rotary=1>
                (qkv{i}, "", "", "past_key_values.{i}.key", "past_key_values.{i}.value",
                 last, total, cos, sin)
            {product(f"o{i}", f"a{i}", WIDTH)} {norm(f"m{i}", f"r{i}", f"h{i}", f"o{i}")}
            {product(f"gate{i}", f"m{i}", WIDTH)} {product(f"up{i}", f"m{i}", WIDTH)}
            s{i} = Sigmoid(gate{i}) g{i} = Mul(gate{i}, s{i}) u{i} = Mul(g{i}, up{i})
            {product(f"down{i}", f"u{i}", WIDTH)} {norm(f"n{i + 1}", f"h{i + 1}", f"r{i}", f"down{i}")}
        """
    nodes += product("logits", f"n{LAYERS}", VOCABULARY)
    pasts = ", ".join(f'float[b, {KEY_HEADS}, p, d] "past_key_values.{cache}"' for cache in caches)
    presents = ", ".join(f'"present.{cache}"' for cache in caches)
    inputs = f"int64[b, s] input_ids, int64[b, t] attention_mask, {pasts}"
    return parse(f"g ({inputs}) => (logits, {presents}) {{ {nodes} }}", **weights)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_token_copies_only_its_ids_its_mask_and_its_logits(batch):
    model, cache = language_model(), (batch, KEY_HEADS, CAPACITY, HEAD_SIZE)
    device, cpu = Decoder(session(model), "vulkan", cache), Decoder(cpu_session(model), "cpu", cache)
    on_host = {row.op_type for row in device.loaded.placement() if row.provider != VULKAN}
    assert on_host == set()
    ids = np.arange(batch * 5).reshape(batch, 5)
    for step in range(CAPACITY - 4):
        logits = device.step(ids)
        assert_same([logits], [cpu.step(ids)], 1e-4)
        # The prompt and the first token each have new shapes, and upload tables for those.
        assert step < 2 or device.copied == [device.given, logits.nbytes]
        ids = logits[:, -1:].argmax(axis=-1)
    assert_same([value.numpy() for value in device.caches], [value.numpy() for value in cpu.caches], 1e-4)
