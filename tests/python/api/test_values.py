"""`OrtValue`, DLPack and the descriptions of memory."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import sardonyx
from api.models import PAIR, X, identity, passing, tensor_type
from sardonyx import OrtValue
from sardonyx._measure.runtimes import Runtime
from support import parse

TYPES = ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]


@pytest.mark.parametrize("dtype", TYPES)
def test_a_value_describes_and_shares_its_array(ort, dtype):
    array = np.ones((2, 3), dtype)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    number = helper.np_dtype_to_tensor_dtype(array.dtype)
    assert (value.shape(), value.element_type(), value.device_name()) == ([2, 3], number, "cpu")
    assert value.data_type() == f"tensor({TensorProto.DataType.Name(number).lower()})"
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, array.nbytes)
    kinds = (value.has_value(), value.is_tensor(), value.is_tensor_sequence(), value.is_sparse_tensor())
    assert kinds == (True, True, False, False)
    assert np.shares_memory(value.numpy(), array)
    assert np.shares_memory(np.asarray(value), array)


@pytest.mark.parametrize("array", [X[::2], np.array(5.0), np.zeros((0, 2)), np.eye(2, 3).T])
def test_any_layout_is_taken(ort, array):
    np.testing.assert_array_equal(ort.OrtValue.ortvalue_from_numpy(array).numpy(), array, strict=True)


def test_another_byte_order_is_converted():
    np.testing.assert_array_equal(OrtValue.ortvalue_from_numpy(X.astype(">f4")).numpy(), X, strict=True)


@pytest.mark.parametrize("element_type", [np.float32, np.dtype("f"), TensorProto.FLOAT])
def test_a_value_is_allocated_and_updated_in_place(ort, element_type):
    value = ort.OrtValue.ortvalue_from_shape_and_type([3, 1], element_type)
    address = value.data_ptr()
    value.update_inplace(X)
    assert value.numpy().tolist() == [[1], [-2], [3]]
    value.update_inplace(ort.OrtValue.ortvalue_from_numpy(-X.reshape(3, 1)))
    assert (value.data_ptr(), value.numpy().tolist()) == (address, [[-1], [2], [-3]])


def test_bits_are_taken_for_another_type(ort):
    bits = np.array([0x3F80, 0xC000], np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    model = parse("g (bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }").SerializeToString()
    assert ort.InferenceSession(model).run(None, {"x": value})[0].tolist() == [1, -2]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda values: values.ortvalue_from_numpy([1.0]),
        lambda values: values.ortvalue_from_numpy(np.array(["a"])),
        lambda values: values.ortvalue_from_numpy(np.array(["a"], object)),
        lambda values: values.ortvalue_from_numpy(X, "cuda"),
        lambda values: values.ortvalue_from_numpy_with_onnx_type(X, TensorProto.BFLOAT16),
        lambda values: values.ortvalue_from_shape_and_type([-3], np.float32),
        lambda values: values.ortvalue_from_shape_and_type([3], 99),
        lambda values: values.ortvalue_from_shape_and_type([3], TensorProto.STRING),
        lambda values: values.ortvalue_from_numpy(X.copy()).update_inplace(X[:2]),
        lambda values: values.from_dlpack(X[::2]),
    ],
)
def test_mistakes_raise_runtime_error(ort, mistake):
    with pytest.raises(RuntimeError):
        mistake(ort.OrtValue)


def test_an_update_neither_reinterprets_nor_writes_to_what_is_read_only():
    with pytest.raises(RuntimeError, match=r"is float32\[3\], and cannot take int32\[3\]"):
        OrtValue.ortvalue_from_numpy(X.copy()).update_inplace(X.astype(np.int32))
    with pytest.raises(RuntimeError, match="read-only"):
        OrtValue.ortvalue_from_numpy(np.frombuffer(bytes(12), "f")).update_inplace(X)


def test_packed_types_are_not_raw_memory():
    value = OrtValue.ortvalue_from_numpy(np.ones(4, ml_dtypes.int4))
    assert value.data_type() == "tensor(int4)"
    with pytest.raises(RuntimeError, match="several to a byte"):
        value.data_ptr()
    with pytest.raises(RuntimeError, match="several to a byte"):
        OrtValue.ortvalue_from_numpy_with_onnx_type(np.ones(4, np.uint8), TensorProto.INT4)
    with pytest.raises(BufferError, match="int4"):
        value.to_dlpack()


def test_tensors_are_copied():
    target = np.zeros(3, "f")
    sardonyx.copy_tensors([OrtValue.ortvalue_from_numpy(X)], [OrtValue.ortvalue_from_numpy(target)])
    assert target.tolist() == X.tolist()


@pytest.mark.parametrize("dtype", TYPES[1:])
def test_dlpack_shares_memory_both_ways(ort, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    for value in (ort.OrtValue.from_dlpack(array), ort.OrtValue.from_dlpack(array.__dlpack__())):
        assert (value.data_ptr(), value.__dlpack_device__()) == (array.ctypes.data, (1, 0))
        back = np.from_dlpack(value)
        np.testing.assert_array_equal(back, array, strict=True)
        assert np.shares_memory(back, array)


def test_dlpack_carries_bfloat16_to_onnxruntime_and_back():
    array = X.astype(ml_dtypes.bfloat16)
    theirs = Runtime.named("onnxruntime").module.OrtValue.from_dlpack(OrtValue.ortvalue_from_numpy(array))
    assert (theirs.data_type(), theirs.data_ptr()) == ("tensor(bfloat16)", array.ctypes.data)
    np.testing.assert_array_equal(OrtValue.from_dlpack(theirs).numpy(), array, strict=True)


def test_dlpack_keeps_the_memory_alive_and_then_frees_it():
    array = X.copy()
    watch, consumer = weakref.ref(array), np.from_dlpack(OrtValue.from_dlpack(array))
    del array
    gc.collect()
    assert watch() is not None
    del consumer
    gc.collect()
    assert watch() is None


@pytest.mark.parametrize("writable", [True, False])
def test_dlpack_keeps_the_right_to_write_and_copies_on_request(writable):
    array = X > 0
    array.flags.writeable = writable
    value = OrtValue.from_dlpack(array)
    assert (value.numpy().flags.writeable, np.from_dlpack(value).flags.writeable) == (writable, writable)
    assert not np.shares_memory(np.from_dlpack(value, copy=True), array)


def test_a_capsule_is_used_once():
    capsule = X.__dlpack__()
    OrtValue.from_dlpack(capsule)
    with pytest.raises(RuntimeError, match="unused DLPack capsule"):
        OrtValue.from_dlpack(capsule)


def test_values_go_through_runs(ort):
    session, x = ort.InferenceSession(PAIR), ort.OrtValue.ortvalue_from_numpy(X)
    total, product = session.run_with_ort_values(None, {"x": x, "y": x})
    (chained,) = session.run_with_ort_values(["product"], {"x": total, "y": product})
    assert chained.numpy().tolist() == (2 * X**3).tolist()
    assert session.run(["sum"], {"x": x, "y": X})[0].tolist() == (2 * X).tolist()
    with pytest.raises(ValueError, match="missing"):
        session.run_with_ort_values(None, {"x": x})


def test_a_sequence_passes_from_run_to_run(ort):
    pack = parse("g (float[3] x) => (seq(float[3]) y) { y = SequenceConstruct(x, x) }").SerializeToString()
    (items,) = ort.InferenceSession(pack).run_with_ort_values(
        None, {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    )
    assert (items.is_tensor(), items.is_tensor_sequence()) == (False, True)
    assert (items.data_type(), items.element_type()) == ("seq(tensor(float))", TensorProto.FLOAT)
    (same,) = ort.InferenceSession(identity("seq(float[3])")).run(None, {"x": items})
    np.testing.assert_array_equal(same, [X, X])


def test_an_absent_optional_is_an_empty_value():
    session = sardonyx.InferenceSession(passing(helper.make_optional_type_proto(tensor_type("float"))))
    (nothing,) = session.run_with_ort_values(None, {})
    assert not nothing.has_value()
    assert session.run(None, {"x": nothing}) == [None]
    with pytest.raises(RuntimeError, match="empty"):
        nothing.numpy()


def test_devices_and_memory_are_described(ort):
    gpu = ort.OrtDevice.make("cuda", 1)
    assert (gpu.device_type(), gpu.device_id(), gpu.device_vendor_id()) == (
        1,
        1,
        ort.OrtDeviceVendorId.NVIDIA,
    )
    session = ort.InferenceSession(PAIR)
    infos = [*session.get_input_memory_infos(), *session.get_output_memory_infos()]
    assert [(info.name, info.device_id, int(info.mem_type)) for info in infos] == [("Cpu", 0, 0)] * 4
    kinds = (ort.OrtMemoryInfoDeviceType.NPU, 7, 2, ort.OrtDeviceMemoryType.HOST_ACCESSIBLE)
    npu = ort.OrtMemoryInfo.create_v2("npu", *kinds, 0, ort.OrtAllocatorType.ORT_DEVICE_ALLOCATOR)
    assert (npu.device_vendor_id, npu.device_id, npu.device_mem_type) == kinds[1:]


def test_the_enums_have_onnxruntimes_numbers():
    theirs = Runtime.named("onnxruntime").module
    for name in ("MemType", "AllocatorType", "DeviceMemoryType", "MemoryInfoDeviceType", "DeviceVendorId"):
        members = getattr(theirs, f"Ort{name}").__members__
        assert getattr(sardonyx, f"Ort{name}").__members__ == {
            key: int(each) for key, each in members.items()
        }


def test_a_shared_arenas_limit_is_not_dropped_silently():
    (info, _) = sardonyx.InferenceSession(PAIR).get_input_memory_infos()
    sardonyx.create_and_register_allocator(info, sardonyx.OrtArenaCfg(0, -1, -1, -1))
    for arena in (sardonyx.OrtArenaCfg(1 << 20, -1, -1, -1), sardonyx.OrtArenaCfg({"max_mem": 1 << 20})):
        with pytest.warns(UserWarning, match="memory_limit_bytes"):
            sardonyx.create_and_register_allocator(info, arena)
