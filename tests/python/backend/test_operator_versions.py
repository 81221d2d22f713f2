import runpy
from pathlib import Path


def test_the_table_agrees_with_onnx():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "tools/operator_versions.py"))
    missing = set(tool["standard_rows"]()) - set(tool["TABLE"].read_text().splitlines())
    assert not missing, "run tools/operator_versions.py"
