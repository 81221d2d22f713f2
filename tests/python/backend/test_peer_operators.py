"""Whatever ONNX Runtime's CPU provider registers is supported, or is listed in the docs with a reason."""

from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from operator_docs import LEFT_OUT, operators


def test_only_the_listed_operators_are_missing():
    supported = {(domain, name) for domain, names in operators().items() for name in names}
    registered = {
        (kernel.domain or "ai.onnx", kernel.op_name)
        for kernel in get_all_opkernel_def()
        if kernel.provider == "CPUExecutionProvider"
    }
    assert registered - supported == LEFT_OUT.keys(), (
        "add the operator, or a reason in tools/operator_docs.py"
    )
