"""UnusedRowSkipping and session.skip_padding, against the run without the optimiser."""

import numpy as np
import onnx
import pytest

import sardonyx
from encoders import HEADS_BY_NAME, LOWEST, MASKS, WIDTH, WORDS, encoder, padded, share_of_work
from model_cache import load, save
from support import PLAIN, assert_same, assert_same_bits, check, operators, parse, random, session

PACK = "sardonyx.PackRows"
SKIP_PADDING = {"session.skip_padding": "1"}
RAGGED = padded([40, 3, 17, 20])


def plain(model, feed):
    return session(model, PLAIN).run(None, feed)


def agrees(model, *feeds):
    check(model, *feeds, expected=plain, tolerance=2e-5)


@pytest.mark.parametrize("head", HEADS_BY_NAME)
def test_heads_leave_the_padding_out(head):
    model = encoder(head)
    others = [padded([9, 5, 1], 12, side) for side in ("left", "holes")]
    agrees(model, RAGGED, *others, padded([6, 6]), padded([4, 0], 7), padded([0], 3), padded([1]), RAGGED)
    assert share_of_work(model, RAGGED) < 0.51


@pytest.mark.parametrize("seed", range(36))
def test_random_encoders(seed):
    generator = np.random.default_rng(seed)
    mask = list(MASKS)[seed % len(MASKS)]
    head = generator.choice(list(HEADS_BY_NAME))
    attention = generator.choice(["spelled", "rotary"])
    low = generator.choice([LOWEST, -1e9, -1e4]) if attention == "spelled" else LOWEST
    model = encoder(head, mask, attention=attention, low=low, layers=generator.integers(1, 4), seed=seed)
    feeds = []
    for side in ("right", "left", "holes"):
        tokens = generator.integers(2, 70)
        feeds.append(
            padded(generator.integers(tokens + 1, size=generator.integers(1, 5)), tokens, side, seed)
        )
    agrees(model, *feeds)
    assert (
        share_of_work(model, padded([40, 3, 17, 20], 40, "left" if head == "last_slice" else "right")) < 0.7
    )


@pytest.mark.parametrize("attention", ["projected", "multi_head", "standard"])
@pytest.mark.parametrize("head", ["mean", "first"])
@pytest.mark.parametrize("low", [LOWEST, -1e4])
def test_fused_attention_operators(attention, head, low):
    model = encoder(head, attention=attention, low=low)
    agrees(model, RAGGED, padded([9, 5, 0], 12, "holes"), padded([6, 6]))
    assert share_of_work(model, RAGGED) <= 0.5


def test_the_last_layer_of_a_classifier_computes_one_token():
    # Of each token's products, only the keys and values are left.
    keys_and_values = 2 * WIDTH / (4 * WIDTH + 2 * 24)
    share = share_of_work(encoder("first", layers=1), padded([50, 50]))
    assert share == pytest.approx(keys_and_values + (1 - keys_and_values) / 50)


@pytest.mark.parametrize(("low", "gain"), [(-3, 1), (-1e4, 1e5)])
def test_a_mask_that_may_not_decide_keeps_the_padding(low, gain):
    model = encoder("mean", low=low, gain=gain, layers=1)
    check(model, RAGGED, expected=plain, tolerance=1e-3)
    other_padding = RAGGED | {"ids": np.where(RAGGED["mask"], RAGGED["ids"], 7)}
    assert np.abs(plain(model, RAGGED)[0] - plain(model, other_padding)[0]).max() > 0.01
    assert share_of_work(model, RAGGED) > 0.6


@pytest.mark.parametrize("head", ["mean", "max", "first"])
@pytest.mark.parametrize("place", [(1, 1), (1, 30)])
def test_nan_reaches_what_it_reaches_without_skipping(head, place):
    feed = RAGGED | {"ids": RAGGED["ids"].copy()}
    feed["ids"][place] = WORDS - 1
    model = encoder(head)
    assert np.isnan(plain(model, feed)[0][1]).all()
    agrees(model, feed)


def test_padded_queries_that_see_nothing_spoil_the_result_as_they_do_without_skipping():
    model, feed = encoder("mean", "causal", low=-np.inf), padded([9, 4], padding="left")
    assert np.isnan(plain(model, feed)[0][1]).all()
    agrees(model, feed, padded([9, 4]))


def test_a_query_that_sees_nothing_is_noticed_where_every_token_is_attended_to():
    model = parse(
        """g (float[b,s,4] x, float[b,s,s] terms, float[b,s,1] weights) => (float[] y) {
            h = MatMul(x, w) keys = Transpose<perm=[0,2,1]>(h) r = MatMul(h, keys) scores = Add(r, terms)
            p = Softmax(scores) a = MatMul(p, h) y = Mul(a, weights) }""",
        w=random(4, 4),
    )
    feed = {"x": random(1, 6, 4), "terms": random(1, 6, 6), "weights": np.eye(6, 1, dtype=np.float32)[None]}
    feed["terms"][0, 4] = -np.inf
    assert "sardonyx.NeededRows" in operators(model)
    assert np.isnan(plain(model, feed)[0][0, 4]).all()
    agrees(model, feed)


@pytest.mark.parametrize(("name", "dtype"), [("double", np.float64), ("float16", np.float16)])
def test_nan_in_the_padding_of_other_floats(name, dtype):
    model = parse(
        f"g ({name}[b,s,4] x, {name}[b,s,1] mask) => (y) {{ h = MatMul(x, w) y = Mul(h, mask) }}",
        w=random(4, 4, dtype=dtype),
    )
    feed = {"x": random(1, 8, 4, dtype=dtype), "mask": np.eye(8, 1, dtype=dtype)[None]}
    assert share_of_work(model, feed) == pytest.approx(1 / 8)
    feed["x"][0, 5, 2] = np.nan
    check(model, feed, expected=plain, tolerance=2e-3)


def test_inputs_that_are_broadcast():
    ids, mask = RAGGED["ids"], RAGGED["mask"]
    feeds = [
        {"ids": ids[:1], "mask": mask},
        {"ids": ids, "mask": mask[1:2]},
        {"ids": ids, "mask": mask[:, 5:6]},
    ]
    agrees(encoder("sum"), *feeds, RAGGED, {"ids": ids[:0], "mask": mask[:0]})


def test_errors_stay():
    running = session(encoder("y = Gather<axis=1>(h, three_i)"))
    with pytest.raises(Exception, match=r"Gather.*float\[2, 3, 16\]"):
        running.run(None, padded([3, 2]))
    with pytest.raises(Exception, match="broadcast"):
        running.run(None, RAGGED | {"mask": RAGGED["mask"][:, :9]})
    assert_same(running.run(None, RAGGED), plain(encoder("y = Gather<axis=1>(h, three_i)"), RAGGED))


def test_fixed_shapes_and_a_residual_for_each_position():
    model = parse(
        """g (float[3,9,8] x) => (float[] y) {
            a = MatMul(x, w) b = Add(a, positions) c = Exp(b) d = MatMul(c, w)
            y = Gather<axis=1>(d, picks) }""",
        w=random(8, 8) / 4,
        positions=random(9, 8),
        picks=[-1, 2],
    )
    feed = {"x": random(3, 9, 8)}
    check(model, feed)
    assert share_of_work(model, feed) == pytest.approx(2 / 9)


def test_tokens_before_sequences():
    model = parse(
        """g (float[s,b,8] x) => (float[] y) {
            a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) y = Gather(c, last) }""",
        w=random(8, 8),
        last=-1,
    )
    check(model, {"x": random(5, 3, 8)}, {"x": random(1, 2, 8)})
    assert share_of_work(model, {"x": random(5, 3, 8)}) == pytest.approx(1 / 5)


@pytest.mark.parametrize(
    "head",
    [
        "y = ReduceMean(h, one)",
        "c = CumSum(h, one_i) y = Gather<axis=1>(c, three_i)",
        "a = Gather<axis=1>(h, zero_i) b = ReduceMax<keepdims=0>(h, one) y = Add(a, b)",
        "w = ReduceSum(h, last) hw = Mul(h, w) y = ReduceSum(hw, one)",
        "y = Slice(h, one, huge, one)",
    ],
)
def test_heads_that_need_the_padding(head):
    model = encoder(head)
    assert PACK not in operators(model)
    agrees(model, RAGGED)


def quantized(dynamic):
    ranges = "q, s, z = DynamicQuantizeLinear(h)" if dynamic else "q = QuantizeLinear(h, s, z)"
    fixed = {} if dynamic else {"s": np.float32(0.05), "z": np.uint8(128)}
    return parse(
        f"""g (float[b,t,32] x) => (float[] y) {{
            h = MatMul(x, w) {ranges} sums = MatMulInteger(q, codes, z) f = Cast<to=1>(sums) o = Mul(f, s)
            y = Gather<axis=1>(o, first) }}""",
        w=np.eye(32, dtype=np.float32),
        codes=(random(32, 32) * 20).astype(np.int8),
        first=0,
        **fixed,
    )


def test_8_bit_products_skip_rows_unless_a_range_is_taken_over_them():
    feed = {"x": random(2, 10, 32) * np.arange(1, 11, dtype=np.float32)[:, None]}
    for dynamic, share in [(False, 0.1), (True, 0.55)]:
        check(quantized(dynamic), feed)
        assert share_of_work(quantized(dynamic), feed) == pytest.approx(share)


def test_a_pooled_output_gains_when_it_is_asked_for_alone():
    model = encoder("mean", outputs="h y")
    hidden, pooled = plain(model, RAGGED)
    running = session(model)
    for names, expected in [
        (["y"], [pooled]),
        (None, [hidden, pooled]),
        (["h"], [hidden]),
        (["y"], [pooled]),
    ]:
        assert_same(running.run(names, RAGGED), expected)
    assert share_of_work(model, RAGGED, ["y"]) == pytest.approx(0.5)
    assert share_of_work(model, RAGGED) == 1


def test_a_cached_model_skips_the_same_rows(tmp_path):
    model = encoder("mean", "by_layer", outputs="h y")
    path = save(model, tmp_path / "model.onnx")
    for event in ("written", "read"):
        cached = load(path, tmp_path / "cache", event, **SKIP_PADDING)
        for feed in (RAGGED, padded([2, 5])):
            assert_same_bits(cached.run(None, feed), session(model, **SKIP_PADDING).run(None, feed))
        del cached  # Or the next session would share its program.


def test_hidden_states_that_are_handed_on_outlast_their_run():
    model = encoder("mean", outputs="h y")
    running, expected = session(model), plain(model, RAGGED)[0]
    (kept,) = running.run(["h"], RAGGED)
    bound = sardonyx.OrtValue.ortvalue_from_numpy(np.zeros_like(expected))
    binding = running.io_binding()
    for name, value in RAGGED.items():
        binding.bind_cpu_input(name, value)
    binding.bind_ortvalue_output("h", bound)
    running.run_with_iobinding(binding)
    for names in (["y"], None):
        running.run(names, padded([40, 3, 17, 20], seed=1))
    assert_same([kept, bound.numpy()], [expected, expected])


def test_block_quantised_products_with_a_residual():
    model = parse(
        """g (float[b,s,32] x) => (float[] y) {
            a = com.microsoft.MatMulNBits<K=32, N=32, bits=4, block_size=16>(x, codes, scales)
            sum = Add(a, x) y = Gather<axis=1>(sum, last) }""",
        codes=np.random.default_rng(0).integers(256, size=(32, 2, 8), dtype=np.uint8),
        scales=random(32, 2),
        last=-1,
    )
    agrees(model, {"x": random(3, 8, 32)})
    assert share_of_work(model, {"x": random(3, 8, 32)}) == pytest.approx(1 / 8)


def test_an_inner_output_is_whole_while_the_last_layer_is_not():
    model = encoder("first", outputs="y x1")
    agrees(model, RAGGED)
    assert share_of_work(model, RAGGED, ["y"]) < share_of_work(model, RAGGED) < 1


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("low", [LOWEST, -1e4])
def test_skip_padding_gives_zeros(mask, low):
    model = encoder("mean", mask, low=low, outputs="h y")
    running = session(model, **SKIP_PADDING)
    for feed in (RAGGED, padded([9, 5, 0], 12, "holes"), padded([5, 5]), padded([2, 7], padding="left")):
        hidden, pooled = plain(model, feed)
        outputs = running.run(None, feed)
        assert not outputs[0][feed["mask"] == 0].any()
        assert_same(outputs, [hidden * feed["mask"][..., None].astype(np.float32), pooled])
    assert share_of_work(model, RAGGED, **SKIP_PADDING) == pytest.approx(0.5)


def test_skip_padding_leaves_other_readers_their_values():
    model = encoder("y = ReduceMean<keepdims=0>(h, one)", outputs="h y")
    assert_same(session(model, **SKIP_PADDING).run(["y"], RAGGED), plain(model, RAGGED)[1:])


@pytest.mark.parametrize("shape", ["-1, 2, 16", "40, -1, 16"])
def test_skip_padding_leaves_regrouped_rows_alone(shape):
    model = encoder(f"to = Constant<value_ints=[{shape}]>() y = Reshape(h, to)", outputs="h y")
    hidden, regrouped = plain(model, RAGGED)
    expected = [hidden * RAGGED["mask"][..., None].astype(np.float32), regrouped]
    assert_same(session(model, **SKIP_PADDING).run(None, RAGGED), expected)


def test_skip_padding_on_half_precision_outputs():
    model = encoder("y = Cast<to=10>(h)")
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    expected = plain(model, RAGGED)[0] * RAGGED["mask"][..., None].astype(np.float16)
    assert_same(session(model, **SKIP_PADDING).run(None, RAGGED), [expected], 1e-3)
    assert share_of_work(model, RAGGED, **SKIP_PADDING) == pytest.approx(0.5)


def test_skip_padding_says_when_it_has_no_effect(capfd):
    session(encoder("mean", outputs="h"), **SKIP_PADDING)
    assert capfd.readouterr().err == ""
    session(encoder("mean"), **SKIP_PADDING)
    assert "no output of this session becomes zeros" in capfd.readouterr().err
    with pytest.raises(Exception, match="must be '0' or '1'"):
        session(encoder("mean"), **{"session.skip_padding": "yes"})
