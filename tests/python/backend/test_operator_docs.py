import runpy
from pathlib import Path


def test_the_document_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "tools/operator_docs.py"))
    assert tool["DOCUMENT"].read_text() == tool["document"](), "run tools/operator_docs.py"
