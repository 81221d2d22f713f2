"""Reading files: what is accepted, and how what is not is named."""

import io
import os
import pickle
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import sardonyx
from sardonyx.capi import onnxruntime_pybind11_state as errors
from support import assert_same, check, node_model, parse, random, session

WEIGHTS = random(40, 50)


def product_model():
    return parse("g (float[n, 40] x) => (float[n, 50] y) { y = MatMul(x, w) }", w=WEIGHTS)


def assert_multiplies(loaded):
    x = random(2, 40)
    assert_same(loaded.run(None, {"x": x}), [x @ WEIGHTS])


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"\0")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
            "Git LFS pointer.*git lfs pull",
        ),
        (zipped("model/data.pkl"), "PyTorch checkpoint.*torch.onnx.export"),
        (zipped("notes.txt"), "zip archive"),
        (pickle.dumps({"weights": [1.0]}), "Python pickle"),
        (b"\x14\0\0\0ORTM" + bytes(40), r"\.ort model, but is truncated or damaged"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html><body>404</body></html>", "HTML"),
        (b'{"architectures": ["BertModel"]}', "JSON"),
        (b'\x10\0\0\0\0\0\0\0{"a": {"dtype":', "safetensors"),
        (b"GGUF\x03\0\0\0" + bytes(16), "GGUF"),
        (bytes(range(255, 0, -1)), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(tmp_path, content, message):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(errors.InvalidProtobuf, match=message):
        sardonyx.InferenceSession(path)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(errors.NoSuchFile, match=r"absent\.onnx' does not exist"):
        sardonyx.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.NoSuchFile, match="is a folder"):
        sardonyx.InferenceSession(tmp_path)


def test_every_truncation_is_named():
    model = product_model()
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in [*range(1, 120), *range(len(whole) - 80, len(whole))]:
        with pytest.raises(errors.InvalidProtobuf, match="truncated"):
            sardonyx.InferenceSession(whole[:length])


def test_unsupported_operators_are_listed_at_once():
    model = parse("""g (float[2] x, bool c) => (float[2] y) {
        a = org.example.First(x)
        b = org.example.First(a)
        y = If(c) <then_branch = t () => (float[2] r) { r = Second(b) },
                   else_branch = e () => (float[2] r) { r = Relu(b) }>
    }""")
    with pytest.raises(
        errors.NotImplemented, match=r"(?s)Second \(ai.onnx, opset 21\): 1 node.*First .*: 2 nodes"
    ):
        session(model)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(z)", "'z' is used, but"),
        ("a = Relu(y) y = Relu(a)", "cycle"),
        ("y = Relu(x) y = Neg(x)", "two nodes make the value 'y'"),
        ("y = Add(x)", "has 1 inputs, but takes 2"),
        ("y = Flatten<axis = 1.5>(x)", "'axis' must be an integer"),
    ],
)
def test_malformed_graphs(body, message):
    with pytest.raises(errors.InvalidGraph, match=message):
        session(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}"))


def test_nodes_out_of_order_and_newer_versions_load():
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(a) a = Relu(x) }")
    model.ir_version = 99
    model.opset_import.append(helper.make_opsetid("never.used", 7))
    check(model, {"x": np.float32([1, -1])}, expected=[np.float32([-1, 0])])


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "code", [code for code in TensorProto.DataType.values() if code not in {0, TensorProto.STRING}]
)
def test_every_element_type_in_both_encodings(code, raw):
    values = np.array([1, 1, 0 if code != TensorProto.FLOAT8E8M0 else 2, 1, 1]).astype(
        helper.tensor_dtype_to_np_dtype(code)
    )
    tensor = numpy_helper.from_array(values, "y") if raw else helper.make_tensor("y", code, [5], values)
    graph = helper.make_graph([], "g", [], [helper.make_tensor_value_info("y", code, [5])], [tensor])
    (y,) = session(helper.make_model(graph)).run(None, {})
    assert (y.dtype, y.tobytes()) == (values.dtype, values.tobytes())


def test_a_tensor_of_the_wrong_length():
    model = product_model()
    model.graph.initializer[0].dims[0] = 1 << 40
    with pytest.raises(errors.InvalidGraph, match=r"'w' cannot be read.*8000 are stored"):
        session(model)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, s) }")
    parts = numpy_helper.from_array(np.float32([7, 8]), "s"), numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    check(model, {"x": np.zeros((2, 3), np.float32)}, expected=[np.float32([[0, 7, 0], [0, 0, 8]])])
    model.graph.sparse_initializer[0].dims[0] = 1
    with pytest.raises(errors.InvalidGraph, match="outside its shape"):
        session(model)


def test_an_initializer_listed_as_an_input_may_be_overridden():
    loaded = session(
        parse("g (float[1] x, float[1] b) => (float[1] y) { y = Add(x, b) }", b=np.float32([10]))
    )
    x = np.float32([1])
    assert [loaded.run(None, feed)[0][0] for feed in [{"x": x}, {"x": x, "b": x}, {"x": x}]] == [11, 2, 11]


def with_functions(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21, "local" : 1]>' + text)


def test_functions_take_attributes_and_their_own_opset():
    model = with_functions("""
        g (float[2, 2] x) => (float[2, 2] a, float[2, 2] b) {
            a = local.Outer<slope = 0.5>(x) b = local.Outer(x)
        }
        <domain: "local", opset_import: ["local" : 1]>
        Outer <slope: float = 0.25> (p) => (q) { q = local.Inner<alpha: float = @slope>(p) }
        <domain: "local", opset_import: ["" : 10]>
        Inner <alpha> (p) => (q) { r = LeakyRelu<alpha: float = @alpha>(p) q = Clip<max = 1.0>(r) }
    """)
    x = np.float32([[-4, 4], [0, -8]])
    check(model, {"x": x}, expected=[np.float32([[-2, 1], [0, -4]]), np.float32([[-1, 1], [0, -2]])])


def test_a_function_that_calls_itself():
    model = with_functions("""
        g (float[1] x) => (float[1] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (p) => (q) { q = local.F(p) }
    """)
    with pytest.raises(errors.InvalidGraph, match="deeper than the limit"):
        session(model)


def save_with_data(folder, location="weights.bin"):
    folder.mkdir(exist_ok=True)
    onnx.save(product_model(), folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data(tmp_path):
    path = save_with_data(tmp_path)
    assert_multiplies(sardonyx.InferenceSession(path))
    with pytest.raises(errors.InvalidGraph, match="given as bytes"):
        sardonyx.InferenceSession(path.read_bytes())
    model = onnx.load(path, load_external_data=False)
    assert_multiplies(
        session(model, **{"session.model_external_initializers_file_folder_path": str(tmp_path)})
    )
    os.truncate(tmp_path / "weights.bin", 100)
    with pytest.raises(errors.InvalidGraph, match="truncated"):
        sardonyx.InferenceSession(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(errors.NoSuchFile, match=r"weights\.bin' does not exist"):
        sardonyx.InferenceSession(path)


@pytest.mark.parametrize(
    "location", ["../outside.bin", "sub/../../outside.bin", "{folder}/outside.bin", "link.bin"]
)
def test_external_data_cannot_leave_the_folder(tmp_path, location):
    path = save_with_data(tmp_path / "model", location.format(folder=tmp_path))
    (path.parent / "weights.bin").rename(tmp_path / "outside.bin")
    (path.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(errors.InvalidGraph, match="outside the model's folder"):
        sardonyx.InferenceSession(path)


def test_external_data_in_a_cache_of_links(tmp_path):
    snapshot = save_with_data(tmp_path / "snapshot").parent
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(tmp_path / "blobs" / str(number))
        file.symlink_to(f"../blobs/{number}")
    assert_multiplies(sardonyx.InferenceSession(snapshot / "model.onnx"))


def test_external_data_past_two_gigabytes(tmp_path):
    path = save_with_data(tmp_path)
    with (tmp_path / "weights.bin").open("wb") as sparse_file:
        sparse_file.seek(offset := 5 * 2**30 + 1)
        sparse_file.write(WEIGHTS.tobytes())
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[1].value = str(offset)
    path.write_bytes(model.SerializeToString())
    assert_multiplies(sardonyx.InferenceSession(path))


def test_a_live_session_does_not_need_its_file(tmp_path):
    table = random(300, 50)
    model, feed = node_model("Gather", [table, np.int64([299, 0])], constant=[0])
    onnx.save(model, path := tmp_path / "model.onnx")
    loaded = sardonyx.InferenceSession(path)
    path.write_bytes(b"overwritten")
    assert_same(loaded.run(None, feed), [table[[299, 0]]])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_rounds_once(dtype):
    model, feed = node_model("Sum", [np.array([x], dtype) for x in (4096, 1, -4096)])
    check(model, feed, expected=[np.array([1], dtype)])
