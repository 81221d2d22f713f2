"""`IOBinding`."""

import numpy as np
import pytest
from onnx import TensorProto

import sardonyx
from api.models import COUNTER, ENDLESS, PAIR, X


def bound_pair(ort, x=X, y=X):
    session = ort.InferenceSession(PAIR)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_input("y", ort.OrtValue.ortvalue_from_numpy(y))
    return session, binding


def test_outputs_come_in_the_order_of_binding(ort):
    session, binding = bound_pair(ort)
    for name in ("product", "sum", "product"):
        binding.bind_output(name)
    assert [value.has_value() for value in binding.get_outputs()] == [False, False]
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    expected = [(X * X).tolist(), (X + X).tolist()]
    assert [value.numpy().tolist() for value in binding.get_outputs()] == expected
    assert [array.tolist() for array in binding.copy_outputs_to_cpu()] == expected
    assert binding._iobinding.get_outputs()[0].shape() == [3]


@pytest.mark.parametrize("element_type", [np.float32, TensorProto.FLOAT])
def test_addresses_are_read_and_written_at_each_run(ort, element_type):
    x, total = X.copy(), np.zeros(3, "f")
    session, binding = bound_pair(ort)
    binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
    binding.bind_output("sum", "cpu", 0, element_type, total.shape, total.ctypes.data)
    for offset in (0, 10):
        x += offset
        session.run_with_iobinding(binding)
        assert total.tolist() == (x + X).tolist()
    assert binding.get_outputs()[0].data_ptr() == total.ctypes.data


def test_a_state_is_both_input_and_output(ort):
    state = ort.OrtValue.ortvalue_from_numpy(np.zeros(3, "f"))
    session, binding = bound_pair(ort)
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("sum", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert state.numpy().tolist() == (3 * X).tolist()


def test_an_empty_tensor_needs_no_address(ort):
    session, binding = bound_pair(ort, y=X[:0])
    binding.bind_input("x", "cpu", 0, np.float32, [0], 0)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda binding, _: binding.clear_binding_outputs(),
        lambda binding, _: binding.clear_binding_inputs(),
        lambda binding, _: binding.bind_cpu_input("absent", X),
        lambda binding, _: binding.bind_cpu_input("x", X.astype("d")),
        lambda binding, _: binding.bind_output("absent"),
        lambda binding, value: binding.bind_ortvalue_output("sum", value(np.zeros(4, "f"))),
        lambda binding, value: binding.bind_ortvalue_output("sum", value(np.zeros((3, 1), "f"))),
        lambda binding, value: binding.bind_ortvalue_output("sum", value(np.zeros(3, "d"))),
    ],
)
def test_mistakes_raise_runtime_error(ort, mistake):
    session, binding = bound_pair(ort)
    binding.bind_output("sum")
    with pytest.raises(RuntimeError):  # noqa: PT012
        mistake(binding, ort.OrtValue.ortvalue_from_numpy)
        session.run_with_iobinding(binding)


def test_a_binding_belongs_to_its_session(ort):
    _, binding = bound_pair(ort)
    with pytest.raises(ValueError, match="session that created it"):
        ort.InferenceSession(PAIR).run_with_iobinding(binding)
    with pytest.raises(ValueError, match="shape"):
        binding.bind_output("sum", buffer_ptr=X.ctypes.data)


def test_a_null_address_and_another_device_are_refused():
    _, binding = bound_pair(sardonyx)
    with pytest.raises(RuntimeError, match="12 bytes; got 0"):
        binding.bind_input("x", "cpu", 0, np.float32, [3], 0)
    with pytest.raises(RuntimeError, match="No provider has the memory 'cuda' on GPU 0"):
        binding.bind_output("sum", "cuda")


def test_a_mismatch_leaves_every_buffer_alone():
    session, binding = bound_pair(sardonyx)
    buffers = {"sum": np.zeros(3, "f"), "product": np.zeros(2, "f")}
    for name, buffer in buffers.items():
        binding.bind_ortvalue_output(name, sardonyx.OrtValue.ortvalue_from_numpy(buffer))
    with pytest.raises(RuntimeError, match=r"'product' is float\[2\], and cannot take float\[3\]"):
        session.run_with_iobinding(binding)
    assert not buffers["sum"].any()


def test_outputs_without_memory_follow_the_shape_and_spare_earlier_results():
    session, binding = bound_pair(sardonyx)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    (first,) = binding.get_outputs()
    for name in "xy":
        binding.bind_cpu_input(name, X[1:])
    session.run_with_iobinding(binding)
    assert (first.numpy().tolist(), binding.copy_outputs_to_cpu()[0].tolist()) == ([2, -4, 6], [-4, 6])


def test_run_options_stop_a_bound_run():
    session, options = sardonyx.InferenceSession(COUNTER), sardonyx.RunOptions()
    binding = sardonyx.IOBinding(session)
    binding.bind_cpu_input("trips", ENDLESS["trips"])
    binding.bind_output("count")
    options.timeout = 0.01
    with pytest.raises(sardonyx.Error) as raised:
        session.run_with_iobinding(binding, options)
    assert isinstance(raised.value.__cause__, sardonyx.Fail)
