"""What a reduced build keeps, checked against what the full build does with the same models."""

import re
import subprocess
import sys

import pytest

from backend_cases import KNOWN_FAILURES, small_cases
from reduction import plan
from reduction.needs import needs_of
from reduction.sources import operators_in, read_sources, source_of_operator
from reduction_support import missing_from_reduced_build
from sardonyx import _native


def planned(tmp_path, config):
    (tmp_path / "ops.config").write_text(config)
    # Isolated, as the build runs it: before the package exists.
    command = [sys.executable, "-I", "-S", plan.__file__, tmp_path / "ops.config"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    variables = {
        name: set(values.split()) for name, values in re.findall(r"set\((\S+) (.*)\)", result.stdout)
    }
    return variables if result.returncode == 0 else result.stderr


def rules_for(*operators):
    return {rule.name for rule in needs_of(operators).rules}


def test_the_sources_show_every_operator():
    built = {(domain or "ai.onnx", name) for domain, name in _native.operator_names()}
    assert set(plan.known_operators()) == built


def test_rules_declare_operators_that_exist():
    rules = [rule for source in read_sources().values() for rule in source.rules]
    named = operators_in("kInEveryBuild").union(
        *(group for rule in rules for group in (*rule.needs, rule.emits))
    )
    assert "sardonyx.FusedConv" in named
    assert named <= source_of_operator().keys()


def test_a_declaration_holds_literals_or_constants():
    assert operators_in("kOwn", 'constexpr std::string_view kOwn =\n "Abs|"\n "Neg";') == {"Abs", "Neg"}
    with pytest.raises(ValueError, match="kOther, which is neither"):
        operators_in("kOther")


def test_a_rule_and_what_it_emits_come_with_all_that_it_needs():
    assert "conv_batch_normalization" in rules_for("Conv", "BatchNormalization")
    assert "conv_batch_normalization" not in rules_for("Conv") | rules_for("BatchNormalization")
    assert {"Div", "Sqrt", "Sub"} <= needs_of(["BatchNormalization"]).operators - needs_of(["Conv"]).operators


def test_what_one_rule_emits_brings_the_next():
    assert "attention" in rules_for("MatMul", "Exp", "ReduceSum") - rules_for("MatMul", "Exp")


def test_a_rare_rule_is_kept_only_with_its_operators():
    assert "pool_of_bytes" in rules_for("MaxPool", "QuantizeLinear") - rules_for("MaxPool")


def test_a_saved_chain_of_elementwise_steps_may_hold_any():
    assert {"Div", "Pow", "Tanh"} <= needs_of(["sardonyx.FusedElementwise"]).operators


def test_all_operators_need_all_sources():
    assert needs_of(source_of_operator()).sources(vulkan=True) == {
        path for path in read_sources() if path.endswith(".cc")
    }


def test_every_backend_case_keeps_what_it_needs():
    cases = [case for case in small_cases() if case.name not in KNOWN_FAILURES]
    gaps = {case.name: gap for case in cases if (gap := missing_from_reduced_build(case.model))}
    # Bytes are pooled by a plainer kernel in a build for models that quantise nothing.
    assert gaps == {
        "test_maxpool_2d_uint8": {"DequantizeLinear", "QDQSelectorActionTransformer", "QuantizeLinear"}
    }


def test_a_convolution_brings_its_fusions_and_no_more(tmp_path):
    variables = planned(tmp_path, "ai.onnx;9;Conv,Relu,Upsample,Constant")
    assert {"onnx.Resize", "sardonyx.FusedConv", "onnx.Transpose"} <= variables["kept_ops"]
    assert "conv_activation" in variables["kept_rules"]
    assert {"kernels/attention/attention.cc", "ops/text/strings.cc"} <= variables["unneeded_sources"]
    assert "Tanh" in variables["dropped_ops_ops/elementwise/unary.cc"]
    assert not any(name.startswith("dropped_types") for name in variables)


@pytest.mark.parametrize(
    ("config", "kept"),
    [
        ("!globally_allowed_types;float\nai.onnx;13;Add,TopK", set()),
        ('ai.onnx;13;Add,TopK{"inputs": {"0": ["double"]}}', {"kDouble"}),
        (
            'ai.onnx;11;TopK{"inputs": {"0": ["int8_t"]}}\nai.onnx;13;TopK{"custom": [["double"]]}',
            {"kDouble", "kInt8"},
        ),
        ("!globally_allowed_types;float\nai.onnx;13;TopK,QuantizeLinear", {"kInt8", "kUint8"}),
        ('ai.onnx;11;TopK\nai.onnx;13;TopK{"inputs": {"0": ["float"]}}', None),
    ],
)
def test_type_lists_drop_the_other_types(tmp_path, config, kept):
    optional = {"kDouble", "kInt8", "kInt16", "kUint8", "kUint16", "kUint32", "kUint64"}
    dropped = planned(tmp_path, config).get("dropped_types_ops/reduction/ranking.cc", set())
    assert dropped == (set() if kept is None else optional - kept)


def test_a_bad_config_stops_the_build_with_its_line(tmp_path):
    assert planned(tmp_path, "\nai.onnx;13;Convv").endswith(
        "ops.config:2: Sardonyx has no operator 'Convv' in ai.onnx. Did you mean 'Conv'?\n"
    )


def test_onnx_runtimes_layouts_are_undone_only_for_configs_that_name_them(tmp_path):
    code, stand_in = "onnx/ort_layouts/blocked_images.cc", "onnx/ort_layouts/absent.cc"
    plain, blocked = (planned(tmp_path, f"{domain};1;Conv") for domain in ("ai.onnx", "com.microsoft.nchwc"))
    assert plain["unneeded_sources"] & {code, stand_in} == {code}
    assert blocked["unneeded_sources"] & {code, stand_in} == {stand_in}
    assert {"onnx.Conv", "onnx.Clip"} <= blocked["kept_ops"]
