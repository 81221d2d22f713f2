"""onnx's backend suite, as in tests/python/backend, on both modules. `-rs` counts what is left out."""

import onnx
import pytest
from onnx import TensorProto

from backend_cases import KNOWN_FAILURES, small_cases
from web.tab import decode, encode
from web_support import PRODUCT, in_base64

# onnxruntime-common's Tensor.Type.
JAVASCRIPT_TYPES = {
    *("FLOAT", "DOUBLE", "FLOAT16", "BOOL", "STRING"),
    *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (4, 8, 16, 32, 64)),
}


def obstacle(case):
    """Why the JavaScript interface cannot express the case, if it cannot."""
    graph = onnx.load_from_string(case.model).graph
    types = [value.type for value in (*graph.input, *graph.output)]
    if not all(each.HasField("tensor_type") for each in types):
        return "The JavaScript interface has only tensors: no sequences, maps or optional values."
    if {TensorProto.DataType.Name(each.tensor_type.elem_type) for each in types} - JAVASCRIPT_TYPES:
        return "JavaScript's tensors have no bfloat16, no floats of 8 bits or fewer and no 2-bit integers."
    return None


def marks(case):
    if reason := obstacle(case):
        return pytest.mark.skip(reason=reason)
    known = case.name in KNOWN_FAILURES
    return pytest.mark.xfail(known, reason=KNOWN_FAILURES.get(case.name, ""), strict=True)


@pytest.fixture(scope="module", params=["relaxed", "fixed"])
def runtime(request, lasting):
    runtime = lasting(simd=request.param, numThreads=1)
    # This session also keeps the engine alive between the cases.
    assert runtime.create(PRODUCT).inspect()["simd"] == request.param
    return runtime


@pytest.mark.parametrize("case", [pytest.param(c, id=c.name, marks=marks(c)) for c in small_cases()])
def test_case(runtime, case):
    # An expanded case expects the accuracy of the whole operator, which its steps alone need not reach.
    levels = ["all"] if "_expanded" in case.name else ["all", "disabled"]
    for inputs, expected in case.data_sets:
        feed = encode({str(position): array for position, array in enumerate(inputs)})
        for outputs in runtime.call("runAtLevels", in_base64(case.model), levels, feed):
            results = decode(outputs).values()
            case._replace(data_sets=[(inputs, expected)]).check(lambda _, results=results: results)
