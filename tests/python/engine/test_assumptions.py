"""What the optimiser takes for granted about shapes and rounding must not show in any result."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import sardonyx
from support import PLAIN, check, check_node, operators, parse, peer, random, session

COPIES_A_SIZE = """g (float[?, 3] a, float[?, 3] b) => (y, s) {
    target = Shape(b)
    y = Reshape(a, target)
    s = Shape(y)
}"""


def test_a_computed_zero_copies_a_size():
    feeds = [{"a": random(2, 3), "b": random(rows, 3)} for rows in (2, 0, 2, 0)]
    check(parse(COPIES_A_SIZE), *feeds, expected=lambda _, feed: [feed["a"], np.int64([2, 3])])


def test_a_computed_zero_from_data_copies_a_size():
    text = """g (float[?, 3] a, bool[?] keep) => (s) {
        b = Compress<axis = 0>(a, keep)
        target = Shape(b)
        y = Reshape(a, target)
        s = Shape(y)
    }"""
    feeds = [{"a": random(2, 3), "keep": np.full(2, keep)} for keep in (True, False)]
    check(parse(text), *feeds, expected=[np.int64([2, 3])])


def outcome(loaded, feed):
    try:
        return [y.tolist() if y.size else y.shape for y in loaded.run(None, feed)]
    except sardonyx.InvalidArgument:
        return "refused"


@pytest.mark.parametrize("allow_zero", [0, 1])
@pytest.mark.parametrize("source", ["x", "rows"])
@pytest.mark.parametrize(
    "target",
    ["n m four", "m n four", "n open", "open m", "m open four", "both four", "both open", "zero m four"],
)
def test_any_target_gives_one_result_at_every_level(target, source, allow_zero):
    text = f"""g (float[?, ?, 4] x) => (y, s) {{
        n = Shape<end = 1>(x)
        m = Shape<start = 1, end = 2>(x)
        both = Mul(n, m)
        rows = Flatten<axis = 2>(x)
        target = Concat<axis = 0>({target.replace(" ", ", ")})
        viewed = Reshape<allowzero = {allow_zero}>({source}, target)
        y = Neg(viewed)
        s = Shape(viewed)
    }}"""
    model = parse(text, four=np.int64([4]), open=np.int64([-1]), zero=np.int64([0]))
    plain, optimized = session(model, PLAIN), session(model)
    outcomes = []
    for n, m in itertools.product([0, 1, 3], repeat=2):
        feed = {"x": random(n, m, 4)}
        outcomes.append(outcome(plain, feed))
        if outcomes[-1] != "refused":
            assert outcome(optimized, feed) == outcomes[-1], (n, m)
    assert set(map(str, outcomes)) != {"refused"}


def test_an_empty_batch_keeps_its_width():
    """`x.view(x.size(0), -1)`."""
    inputs = [random(0, 2, 2), np.int64([0, -1])]
    check_node("Reshape", inputs, constant=[1], allowzero=1, expected=[random(0, 4)])


@pytest.mark.parametrize("target", [[0, -1], [-1, 0]])
@pytest.mark.parametrize("shape", [(0,), (0, 1), (0, 2, 2)])
def test_the_width_of_an_empty_batch_is_not_counted_from_its_rows(shape, target):
    sizes = ", ".join(["?", *map(str, shape[1:])])
    text = f"g (float[{sizes}] x) => (s) {{ y = Reshape<allowzero = 1>(x, target) s = Shape(y) }}"
    expected = np.where(np.equal(target, -1), np.prod(shape[1:], dtype=np.int64), 0)
    check(parse(text, target=np.int64(target)), {"x": random(*shape)}, expected=[expected])


BRANCHES = """g (float[?, 3] a, float[?, 3] b, bool go) => (s) {
    s = If(go) <
        then_branch = t () => (shape) { target = Shape(b) y = Reshape(a, target) shape = Shape(y) },
        else_branch = e () => (shape) { shape = Shape(b) }>
}"""


ZERO_ROWS = {"a": random(2, 3), "b": random(0, 3)}


@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.parametrize("moved", [False, True])
def test_the_file_need_not_stay(tmp_path, replaced, moved):
    onnx.save(parse(COPIES_A_SIZE), path := tmp_path / "model.onnx")
    loaded = sardonyx.InferenceSession(path)
    if moved:
        path.rename(tmp_path / "earlier.onnx")
    else:
        path.unlink()
    if replaced:
        onnx.save(parse(BRANCHES), path)
    assert loaded.run(["s"], ZERO_ROWS)[0].tolist() == [2, 3]


def test_a_thread_that_blocks_signals_can_load_the_model_again(tmp_path):
    onnx.save(parse(COPIES_A_SIZE), path := tmp_path / "model.onnx")
    loaded = sardonyx.InferenceSession(path)
    with ThreadPoolExecutor(1) as worker:
        worker.submit(signal.pthread_sigmask, signal.SIG_BLOCK, signal.valid_signals()).result()
        assert worker.submit(loaded.run, ["s"], ZERO_ROWS).result()[0].tolist() == [2, 3]


def test_only_a_branch_that_runs_needs_the_model_again(tmp_path):
    onnx.save(parse(BRANCHES), path := tmp_path / "model.onnx")
    loaded, bereft = sardonyx.InferenceSession(path), sardonyx.InferenceSession(path)
    assert loaded.run(None, ZERO_ROWS | {"go": np.array(True)})[0].tolist() == [2, 3]
    path.write_bytes(b"overwritten")
    assert bereft.run(None, ZERO_ROWS | {"go": np.array(False)})[0].tolist() == [0, 3]
    with pytest.raises(sardonyx.Fail, match="add NonzeroSizeAssumption to the config entry"):
        bereft.run(None, ZERO_ROWS | {"go": np.array(True)})


def test_the_assumption_can_be_switched_off(tmp_path):
    onnx.save(parse(COPIES_A_SIZE), path := tmp_path / "model.onnx")
    loaded = sardonyx.InferenceSession(path, disabled_optimizers=["NonzeroSizeAssumption"])
    path.write_bytes(b"overwritten")
    assert loaded.run(["s"], ZERO_ROWS)[0].tolist() == [2, 3]


@pytest.mark.parametrize("op", ["Mul", "Add"])
def test_an_empty_operand_still_broadcasts(op):
    model = parse(
        f"g (float[1, 4] x) => (y) {{ p = MatMul(x, w) y = {op}(p, c) }}", w=random(4, 0), c=random(3, 0)
    )
    check(model, {"x": random(1, 4)}, expected=[random(3, 0)])
    text = f"g (float[1, 2, 1, 1] x) => (y) {{ p = Conv(x, w) y = {op}(p, c) }}"
    model = parse(text, w=random(0, 2, 1, 1), c=random(0, 5, 1))
    check(model, {"x": random(1, 2, 1, 1)}, expected=[random(1, 0, 5, 1)])


@pytest.mark.parametrize(("op", "zero"), list(itertools.product(["Add", "Sub"], [0.0, -0.0])))
def test_adding_zero_treats_a_negative_zero_as_it_should(op, zero):
    model = parse(f"g (float[2] x) => (y) {{ s = {op}(x, zero) y = Reciprocal(s) }}", zero=np.float32(zero))
    check(model, {"x": np.float32([-0.0, 0.0])}, expected=peer)


@pytest.mark.parametrize("constant", [(), (1,), (0, 1)])
@pytest.mark.parametrize(("alpha", "operand", "product"), [(1e5, 0.01, 10), (1e-8, 1e4, 1)])
def test_a_factor_of_halves_is_not_rounded(alpha, operand, product, constant):
    x = np.float16([[operand]])
    check_node(
        "Gemm", [x, x], constant=constant, alpha=alpha, expected=[np.float16([[product]])], tolerance=1e-3
    )


def test_a_factor_of_an_addend_of_halves_is_not_rounded():
    inputs = [np.float16([[0]]), np.float16([[0]]), np.float16([[1e-3]])]
    check_node("Gemm", inputs, constant=[2], beta=1e5, expected=[np.float16([[100]])], tolerance=1e-3)


@pytest.mark.parametrize("operand", ["x", "c"])
def test_a_sum_of_halves_is_not_rounded_on_its_way_to_float(operand):
    text = f"""g (float16[1, 2] x) => (y) {{
        sum = Add({operand}, {operand})
        wide = Cast<to = 1>(sum)
        y = RMSNormalization(wide, scale)
    }}"""
    x = np.float16([[40000, -40000]])
    check(parse(text, opset=23, c=x, scale=np.float32([1, 1])), {"x": x}, expected=[np.float32([[1, -1]])])


def test_a_cast_of_halves_to_halves_rounds_at_no_level():
    model = parse("g (float16[1] x) => (y) { s = Add(x, x) h = Cast<to = 10>(s) y = Cast<to = 1>(h) }")
    check(model, {"x": np.float16([40000])}, expected=[np.float32([80000])])


def test_a_cast_to_halves_rounds():
    model = parse("g (float[1] x) => (y) { h = Cast<to = 10>(x) y = Cast<to = 1>(h) }")
    check(model, {"x": np.float32([2049])}, expected=[np.float32([2048])], tolerance=0)


def costly_products(count):
    products = " ".join(f"m{i + 1} = MatMul(m{i}, m{i})" for i in range(count))
    return parse(
        f"g (float x) => (y) {{ {products} y = Add(x, m{count}) }}", m0=np.eye(1024, dtype=np.float32)
    )


def test_folding_stops_at_a_count_of_work_and_says_so(capfd):
    """A product is 2^29 units of work, and the allowance 4e9 and 200 for each byte of the constant."""
    assert operators(costly_products(8)) == ["Add"]
    assert capfd.readouterr().err == ""
    assert len(operators(costly_products(10))) == 2 + 1
    assert "each run computes these constant nodes, and those after them: m9." in capfd.readouterr().err
