"""The environment of onnxruntime-genai's model builder, which needs a newer transformers than the exports."""

from pathlib import Path

from zoo.cache import cached_folder
from zoo.conda import create_environment
from zoo.process import run_step

GENAI_VERSION = "0.18.0"
CONDA_PACKAGES = ("python=3.12", "pytorch-cpu=2.10", "numpy", "pip")
REQUIREMENTS = (
    f"onnxruntime-genai=={GENAI_VERSION}",
    "onnxruntime==1.32.0",
    "onnx==1.24.0",
    "onnx-ir==1.2.0",
    "peft==0.22.0",
    "transformers==5.27.1",
)


def _create(prefix: Path) -> None:
    create_environment(prefix, CONDA_PACKAGES)
    pip: list[str | Path] = [prefix / "bin" / "python", "-m", "pip", "install", "--no-compile"]
    run_step("Installing onnxruntime-genai's builder", [*pip, *REQUIREMENTS], {"PYTHONPATH": ""})
    # A wheel that is imported before PyTorch would load the system's libstdc++, which may be too old for it.
    preload = "import ctypes, sys; ctypes.CDLL(sys.prefix + '/lib/libstdc++.so.6')\n"
    (prefix / "lib/python3.12/site-packages/newer_libstdcxx.pth").write_text(preload)


def builder_python() -> Path:
    """An interpreter with onnxruntime-genai and all that `-m onnxruntime_genai.models.builder` needs."""
    return cached_folder("genai-env", [*CONDA_PACKAGES, *REQUIREMENTS], _create) / "bin" / "python"
