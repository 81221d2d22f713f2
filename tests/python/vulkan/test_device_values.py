"""Tensors that stay on the device: values, bindings, control flow, the memory cap and the count of copies."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import sardonyx
from sardonyx import OrtValue
from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument, RuntimeException
from support import PLAIN, assert_same, assert_same_bits, parse, random
from support import session as cpu_session
from vulkan.on_device import CPU, VULKAN, copies_of, on_device, session

X, W = random(3, 8), random(8, 8, seed=1)
LAYER = parse("g (float[?, 8] x) => (y) { p = MatMul(x, w) y = Relu(p) }", w=W)


def layer(x):
    return np.maximum(x @ W, 0)


def run_bound(loaded, feed, **outputs):
    """An output is bound to a value, or to a device by name."""
    binding = loaded.io_binding()
    for name, value in feed.items():
        binding.bind_cpu_input(name, value)
    for name, place in outputs.items():
        (binding.bind_output if isinstance(place, str) else binding.bind_ortvalue_output)(name, place)
    loaded.run_with_iobinding(binding)
    return binding.get_outputs()


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.float64, np.int8, np.uint16, np.int64, np.bool_]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_a_value_comes_back_as_it_went(dtype, shape):
    array = np.asarray(np.abs(random(*shape)) * 3).astype(dtype)
    value = on_device(array)
    assert (value.device_name(), value.shape(), value.is_tensor()) == ("vulkan", list(shape), True)
    assert value.data_type() == OrtValue.ortvalue_from_numpy(array).data_type()
    assert value.tensor_size_in_bytes() == array.nbytes
    assert_same_bits([value.numpy(), np.asarray(value)], [array, array])


def test_every_spelling_of_the_device():
    served = next(device for device in sardonyx.get_ep_devices() if device.ep_name == VULKAN)
    info = served.memory_info(sardonyx.OrtDeviceMemoryType.DEFAULT)
    values = [
        OrtValue.ortvalue_from_shape_and_type([2], np.float32, *arguments, **keywords)
        for arguments, keywords in [
            (["gpu"], {}),
            (["gpu", 0, served.device.vendor_id], {}),
            (["gpu", info.device_id, info.device_vendor_id], {}),
            ([sardonyx.OrtDevice.make("vulkan", 0)], {}),
            ([], {"memory_info": info}),
        ]
    ]
    assert [(value.device_name(), value.numpy().tolist()) for value in values] == [("vulkan", [0, 0])] * 5
    for arguments in (["cuda"], ["webgpu"], ["vulkan", 99], ["npu"], ["gpu", 0, 0x1234]):
        with pytest.raises(RuntimeError, match=r"No provider has the memory .* 'Vulkan' on GPU 0"):
            OrtValue.ortvalue_from_numpy(X, *arguments)


def test_updates_and_copies_in_every_direction():
    first, second, host = on_device(X), on_device(X * 0), OrtValue.ortvalue_from_numpy(X * 0)
    first.update_inplace((X * 2).T.copy().T)
    second.update_inplace(first)
    first.update_inplace(first)
    sardonyx.copy_tensors([second], [host])
    assert_same_bits([first.numpy(), second.numpy(), host.numpy()], [X * 2] * 3)
    with pytest.raises(RuntimeError, match=r"is float32\[3, 8\], and cannot take float64\[3, 8\]"):
        first.update_inplace(X.astype(np.float64))


def test_it_is_not_the_hosts_memory():
    value = on_device(X)
    with pytest.raises(BufferError, match=r"on vulkan> cannot be shared through DLPack"):
        np.from_dlpack(value)
    with pytest.raises(ValueError, match="without a copy"):
        value.__array__(copy=False)
    with pytest.raises(InvalidArgument, match="does not hold complex64"):
        on_device(np.zeros(2, np.complex64))


def test_one_sessions_output_feeds_another_without_a_copy():
    first, second = session(LAYER), session(LAYER)
    assert [info.name for info in first.get_input_memory_infos() + first.get_output_memory_infos()] == [
        "Vulkan"
    ] * 2
    (middle,) = run_bound(first, {"x": X}, y="vulkan")
    assert middle.device_name() == "vulkan"
    assert_same(second.run(None, {"x": middle}), [layer(layer(X))])
    assert first.copied_bytes().to_host == 0
    with copies_of(second) as copied:
        second.run(None, {"x": middle})
    assert copied == [0, X.nbytes]


def test_a_result_that_is_held_never_changes():
    loaded = session(LAYER)
    binding, held = loaded.io_binding(), [on_device(X)]
    binding.bind_output("y", "vulkan")
    for _ in range(4):
        binding.bind_ortvalue_input("x", held[-1])
        loaded.run_with_iobinding(binding)
        held += binding.get_outputs()
    del loaded
    arrays = [value.numpy() for value in held]
    assert_same(arrays[1:], [layer(array) for array in arrays[:-1]])
    assert_same_bits(binding.copy_outputs_to_cpu(), arrays[-1:])


ROUTES = parse(
    """g (float[?, 2, 2] x, float[?, 2, 2] z) => (product, again, flat, det, x, constant) {
        product = MatMul(x, z) again = Identity(product) flat = Flatten(z) det = Det(product)
        constant = Identity(c)
    }""",
    c=np.float32([1, 2]),
)


@pytest.mark.parametrize("providers", [(CPU,), (VULKAN, CPU)])
@pytest.mark.parametrize("given", [np.asarray, on_device])
@pytest.mark.parametrize("wanted", ["cpu", "vulkan"])
@pytest.mark.parametrize("has_memory", [False, True])
def test_any_value_goes_from_anywhere_to_anywhere(providers, given, wanted, has_memory):
    loaded = session(ROUTES, PLAIN, providers)
    names = [output.name for output in loaded.get_outputs()]
    for batch in (3, 0, 5):
        feed = {"x": random(batch, 2, 2), "z": random(batch, 2, 2, seed=1)}
        expected = cpu_session(ROUTES).run(None, feed)
        places = [OrtValue.ortvalue_from_numpy(y * 0, wanted) if has_memory else wanted for y in expected]
        inputs = {name: given(array) for name, array in feed.items()}
        outputs = run_bound(loaded, inputs, **dict(zip(names, places, strict=True)))
        assert {value.device_name() for value in outputs} == {wanted}
        assert_same([value.numpy() for value in outputs], expected)
        addresses = [
            value.data_ptr() for value in (*outputs, *inputs.values()) if isinstance(value, OrtValue)
        ]
        assert batch == 0 or len(set(addresses)) == len(addresses)


def test_an_output_may_be_bound_over_an_input():
    loaded = session(parse("g (float[8, 8] a, float[8, 8] b) => (a, y) { y = MatMul(a, b) }"))
    a, b = on_device(W), on_device(W.T)
    run_bound(loaded, {"a": a, "b": b}, y=a, a=b)
    assert_same([a.numpy(), b.numpy()], [W @ W.T, W])


def test_a_failed_run_spares_its_inputs():
    loaded = session(parse("g (float[3] x, int64[3] i) => (y) { y = Gather(x, i) }"))
    x = on_device(np.float32([1, 2, 3]))
    with pytest.raises(RuntimeError, match="index 3 is out of range"):
        run_bound(loaded, {"x": x, "i": np.int64([2, 1, 3])}, y=x)
    run_bound(loaded, {"x": x, "i": np.int64([2, 1, 0])}, y=x)
    assert x.numpy().tolist() == [3, 2, 1]


def test_addresses_are_bound_and_checked():
    loaded, x, y = session(LAYER), on_device(X), on_device(X * 0)
    binding = loaded.io_binding()
    binding.bind_input("x", "vulkan", 0, np.float32, X.shape, x.data_ptr())
    binding.bind_output("y", "vulkan", 0, np.float32, X.shape, y.data_ptr())
    loaded.run_with_iobinding(binding)
    assert_same([y.numpy()], [layer(X)])
    freed = on_device(X).data_ptr()
    for address in (X.ctypes.data, x.data_ptr() + 4, freed):
        binding.bind_input("x", "vulkan", 0, np.float32, X.shape, address)
        with pytest.raises(RuntimeError, match="has no 96 bytes at the address"):
            loaded.run_with_iobinding(binding)


@pytest.mark.parametrize("provider", [VULKAN, CPU])
@pytest.mark.parametrize(
    ("name", "dtype", "is_widened"),
    [
        ("float", np.float32, False),
        ("uint8", np.uint8, False),
        ("int8", np.int8, True),
        ("int16", np.int16, True),
    ],
)
def test_an_address_inside_a_tensor_gives_those_elements_or_an_error(provider, name, dtype, is_widened):
    loaded = session(parse(f"g ({name}[n] x) => (y) {{ y = Cast<to=6>(x) }}"), providers=[provider])
    whole = (np.arange(1024) % 101).astype(dtype)
    value, binding = on_device(whole), loaded.io_binding()
    binding.bind_input("x", "vulkan", 0, dtype, [8], value.data_ptr() + 256 * whole.itemsize)
    binding.bind_output("y")
    if is_widened:
        with pytest.raises(RuntimeError, match="cannot start inside another's memory"):
            loaded.run_with_iobinding(binding)
    else:
        loaded.run_with_iobinding(binding)
        assert_same(binding.copy_outputs_to_cpu(), [whole[256:264].astype(np.int32)])


def test_an_address_that_was_freed_after_a_run_is_an_error():
    loaded, x = session(LAYER), on_device(X)
    binding = loaded.io_binding()
    binding.bind_input("x", "vulkan", 0, np.float32, X.shape, x.data_ptr())
    binding.bind_output("y")
    loaded.run_with_iobinding(binding)
    del x
    with pytest.raises(RuntimeError, match="has no 96 bytes at the address"):
        loaded.run_with_iobinding(binding)


def test_a_cache_is_continued_in_place_or_not_as_it_is_bound():
    model = parse(
        """g (float[1, 2, 6, 4] past, float[1, 2, 1, 4] new, int64[1] at) => (y) {
            y = TensorScatter(past, new, at)
        }""",
        opset=24,
    )
    loaded, expected = session(model), np.zeros((1, 2, 6, 4), np.float32)
    cache = on_device(expected)
    for at, in_place in enumerate([True, True, False, True, False]):
        new, before = random(1, 2, 1, 4, seed=at), cache
        with copies_of(loaded) as copied:
            (cache,) = run_bound(
                loaded, {"past": cache, "new": new, "at": np.int64([at])}, y=cache if in_place else "vulkan"
            )
        assert in_place or np.array_equal(before.numpy(), expected)
        expected[:, :, at : at + 1] = new
        assert_same_bits([cache.numpy()], [expected])
        assert at == 0 or copied == [new.nbytes + 8, 0]


def test_only_what_is_read_or_asked_for_is_copied():
    model = parse(
        """g (float[?, 8] x, float[?] sized) => (y, unasked, n) {
            y = MatMul(x, w) unasked = Exp(x) n = Shape(sized)
        }""",
        w=W,
    )
    loaded, feed = session(model), {"x": X, "sized": on_device(random(1000))}
    assert loaded.run(["y", "n"], feed)[1].tolist() == [1000]
    with copies_of(loaded) as copied:
        loaded.run(["y", "n"], feed)
    assert copied == [X.nbytes, X.nbytes]


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_control_flow_keeps_its_values_on_the_device(trips):
    model = parse(
        """g (float[?, 8] x, int64 n, bool c) => (y, same) {
            e = Tanh(x)
            l = Loop<body = b (int64 i, bool go, float[?, 8] a) => (go, r) {
                p = MatMul(a, w) r = Add(p, x)
            }>(n, , e)
            y, same = If<then_branch = t () => (p1, s1) { p1 = MatMul(l, w) s1 = Identity(x) },
                   else_branch = f () => (p2, s2) { p2 = Identity(l) s2 = Neg(x) }>(c)
        }""",
        w=W / 4,
    )
    loaded, cpu = session(model), cpu_session(model, PLAIN)
    for condition in (True, False):
        feed = {"x": X, "n": np.array(trips), "c": np.array(condition)}
        for _ in range(2):
            with copies_of(loaded) as copied:
                outputs = run_bound(loaded, {**feed, "x": on_device(X)}, y="vulkan", same="vulkan")
        assert_same([value.numpy() for value in outputs], cpu.run(None, feed))
        assert copied == [0, 0]
        assert_same(loaded.run(None, feed), cpu.run(None, feed))


def test_scanned_values_and_conditions_come_to_the_host():
    model = parse(
        """g (float[2, 8] x) => (y, all) {
            y, all = Loop<body = b (int64 i, bool go, float[2, 8] a) => (on, r, r) {
                r = Add(a, one) top = ReduceMax<keepdims=0>(r) on = Less(top, ten)
            }>(, yes, x)
        }""",
        one=np.float32(1),
        ten=np.float32(10),
        yes=np.bool_(True),
    )
    assert_same(session(model).run(None, {"x": on_device(X[:2])}), cpu_session(model).run(None, {"x": X[:2]}))


def test_a_devices_tensor_may_be_an_item_a_size_or_a_weight():
    model = parse(
        """g (seq(float) items, int64[1] size) => (y) {
            c = ConcatFromSequence<axis=0>(items) r = Reshape(c, size) y = Mul(r, w)
        }""",
        w=np.float32([1]),
    )
    options = sardonyx.SessionOptions()
    options.add_initializer("w", on_device(np.float32([3])))
    loaded = sardonyx.InferenceSession(model.SerializeToString(), options)
    feed = {"items": [on_device(X[0]), X[1]], "size": on_device(np.int64([16]))}
    assert_same(loaded.run(None, feed), [X[:2].ravel() * 3])
    with pytest.raises(InvalidArgument, match="Reshape"):
        loaded.run(None, {**feed, "size": on_device(np.int64([15]))})


def test_threads_share_a_session_and_a_value():
    loaded, x = session(LAYER), on_device(X)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: run_bound(loaded, {"x": x}, y="vulkan")[0], range(24)))
    assert_same([value.numpy() for value in results], [layer(X)] * 24)


def test_the_memory_cap_counts_the_devices_memory():
    def load(model):
        options = sardonyx.SessionOptions()
        options.add_session_config_entry("session.memory_limit_bytes", str(1 << 20))
        return sardonyx.InferenceSession(model.SerializeToString(), options, providers=[VULKAN])

    outer = load(parse("g (float[?, 1] a, float[?] b) => (y) { s = Add(a, b) y = ReduceMax<keepdims=0>(s) }"))
    with pytest.raises(RuntimeException, match=r"4000000 bytes.*session\.memory_limit_bytes"):
        outer.run(None, {"a": random(1000, 1), "b": random(1000)})
    assert outer.run(None, {"a": np.ones((400, 1), np.float32), "b": np.ones(400, np.float32)}) == [2]
    with pytest.raises(RuntimeException, match=r"session\.memory_limit_bytes"):
        load(parse("g (float[?, 8] x) => (y) { y = MatMul(x, w) }", w=random(8, 40000)))


def test_the_profile_has_each_node_and_the_copies(tmp_path):
    model = parse("g (float[?, 8, 8] x) => (y) { p = MatMul(x, w) d = Det(p) y = MatMul(d, w) }", w=W)
    options = sardonyx.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    options.log_severity_level = 3
    loaded = sardonyx.InferenceSession(model.SerializeToString(), options, providers=[VULKAN, CPU])
    for _ in range(2):
        loaded.run(None, {"x": random(8, 8, 8)})
    events = json.loads(Path(loaded.end_profiling()).read_text())
    steps = [event["args"]["op_name"] for event in events if event["cat"] == "Node"]
    assert steps == ["Linear", "MemcpyToHost", "Det", "MemcpyFromHost", "Linear"] * 2
    assert (events[-1]["args"]["bytes_to_devices"], events[-1]["args"]["bytes_to_host"]) == (
        2048 + 32,
        2048 + 32,
    )
