"""The peers' environments and the models, made once in the zoo's cache."""

import json
import shutil
from pathlib import Path

import numpy as np

from language.contenders import VARIABLES
from zoo.built import SMOLLM2_INT4, SMOLLM2_TOKENIZER, Built, smollm2_checkpoint
from zoo.cache import cache_root, cached, cached_folder
from zoo.environments import client_python
from zoo.genai_builder import GENAI_VERSION, builder_python
from zoo.inputs import speech, text
from zoo.process import run_step

ONNXRUNTIME = "onnxruntime==1.32.0"
LLAMA_CPP = "llama-cpp-python==0.3.38"
OPTIMUM = "optimum-onnx==0.1.0"
CTRANSLATE2 = "ctranslate2==4.8.5"

#: Llama 3.2 1B's layers, 14 of them, with SmolLM2's vocabulary and 8,192 positions: 0.95 billion weights.
LLAMA_1B = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 14,
}


def genai_python() -> Path:
    return client_python("onnxruntime-genai", f"onnxruntime-genai=={GENAI_VERSION}", ONNXRUNTIME)


def llama_cpp_python() -> Path:
    """Compiled for this machine, which takes several minutes: published builds may lack AVX2."""
    definitions = {
        "GGML_NATIVE": "ON",
        "LLAVA_BUILD": "OFF",
        "CMAKE_PROJECT_INCLUDE": Path(__file__).with_name("llama_cpp.cmake"),
    }
    settings = [
        "build.targets=llama",
        *(f"cmake.define.{name}={value}" for name, value in definitions.items()),
    ]
    return client_python(
        "llama-cpp",
        *(LLAMA_CPP, "gguf==0.19.0", "ml_dtypes", "safetensors"),
        options=["--no-binary=llama-cpp-python", "--no-cache-dir", *(f"-C{each}" for each in settings)],
    )


def whisper_python() -> Path:
    return client_python("whisper", OPTIMUM, CTRANSLATE2, ONNXRUNTIME, conda=["pytorch-cpu=2.10"])


def _random_llama_checkpoint() -> Path:
    def write(folder: Path) -> None:
        smollm2 = smollm2_checkpoint()
        folder.mkdir()
        for name in SMOLLM2_TOKENIZER:
            shutil.copy(smollm2 / name, folder)
        config = json.loads((smollm2 / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | LLAMA_1B))
        program = "language.programs.write_random_llama"
        run_step("Writing random weights", [builder_python(), "-m", program, folder], VARIABLES)

    return cached_folder("checkpoints/random-llama", [json.dumps(LLAMA_1B)], write)


MODELS = {
    "smollm2": ("SmolLM2-135M", SMOLLM2_INT4),
    "llama-1b": ("Llama 1B", Built("llama-1b-int4", _random_llama_checkpoint)),
}


def gguf_of(model: Built) -> Path:
    def write(draft: Path) -> None:
        command: list[str | Path] = [llama_cpp_python(), "-m", "language.programs.write_gguf"]
        run_step(f"Writing {draft.name}", [*command, model.checkpoint(), draft], VARIABLES)

    return cached(f"built/{model.name}.gguf", write)


def _converted_whisper(tool: str, *command: str) -> Path:
    def convert(folder: Path) -> None:
        variables = {**VARIABLES, "HF_HUB_CACHE": str(cache_root() / "checkpoints")}
        run_step(f"Converting Whisper with {tool}", [whisper_python(), "-m", *command, folder], variables)

    return cached_folder("built/whisper-tiny", [tool], convert)


def whisper_for_optimum() -> Path:
    return _converted_whisper(OPTIMUM, "optimum.exporters.onnx", "--model", text.WHISPER)


def whisper_for_ctranslate2() -> Path:
    return _converted_whisper(
        CTRANSLATE2, "ctranslate2.converters.transformers", "--model", text.WHISPER, "--output_dir"
    )


def whisper_features() -> Path:
    return cached(
        "feeds/whisper-call.npy", lambda draft: np.save(draft, speech.whisper_features(speech.recording()))
    )
