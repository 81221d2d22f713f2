"""Published packages, each in an environment of its own beside Microsoft's onnxruntime."""

from pathlib import Path

import numpy as np
import pytest

from zoo import WORKLOADS
from zoo.hub import HubFile
from zoo.inputs import files, phonemes, speech, text
from zoo.wheels import MAGIKA, RAPIDOCR, SCIKIT_IMAGE, SILERO_VAD

PROGRAMS = Path(__file__).with_name("programs")

VERSIONS = {
    **{wheel.project: wheel.version for wheel in (MAGIKA, RAPIDOCR, SILERO_VAD)},
    "chromadb": "1.5.9",
    "datasets": "4.1.1",
    "faster-whisper": "1.2.1",
    "fastembed": "0.10.0",
    "onnxruntime": "1.32.0",
    "onnxruntime-extensions": "0.15.2",
    "optimum-onnx": "0.1.0",
    "piper-tts": "1.8.0",
    "sentence-transformers": "5.1.2",
    "tokenizers": "0.22.2",
}
# These share one environment, for PyTorch's size.
WITH_PYTORCH = ("silero-vad", "sentence-transformers", "optimum-onnx", "datasets")
# It calls a method that tokenizers 1.0 has dropped.
ALSO_PINNED = {"chromadb": ["tokenizers"]}
OFFLINE = {"HF_HUB_OFFLINE": 1, "HF_HUB_DISABLE_TELEMETRY": 1, "ANONYMIZED_TELEMETRY": "False"}


@pytest.fixture
def run(compare, client_python):
    def run_client(client, program, *arguments, env=None, **options):
        shared = client in WITH_PYTORCH
        packages = [*(WITH_PYTORCH if shared else [client]), *ALSO_PINNED.get(client, ()), "onnxruntime"]
        python = client_python(
            "pytorch" if shared else client,
            *(f"{package}=={VERSIONS[package]}" for package in packages),
            conda=["pytorch-cpu=2.10"] if shared else [],
        )
        command = [python, PROGRAMS / program, *arguments]
        return compare(client, VERSIONS[client], command, python=True, env=OFFLINE | (env or {}), **options)

    return run_client


@pytest.fixture
def call(tmp_path):
    """Five minutes of a telephone call."""
    np.save(tmp_path / "call.npy", np.tile(speech.recording(), 10))
    return tmp_path / "call.npy"


def assert_finds_the_first_word(results):
    assert results["spans"][0][0] / speech.RECORDED_RATE == pytest.approx(speech.FIRST_WORD_SECONDS, abs=0.6)


@pytest.fixture
def minilm():
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
    paths = [HubFile("Xenova/all-MiniLM-L6-v2", name).path() for name in (*names, "onnx/model.onnx")]
    return paths[0].parent


def sentences():
    """The first and the third mean the same. The rest are the paragraphs of this project's licence."""
    paragraphs = (Path(__file__).parents[3] / "LICENSE").read_text().split("\n\n")
    first = ["A cat sleeps on the sofa.", "Interest rates rose again.", "The kitten naps on the couch."]
    return [*first, *(" ".join(paragraph.split()) for paragraph in paragraphs)]


def assert_finds_the_paraphrase(embeddings):
    assert np.argmax(np.array(embeddings[1:]) @ embeddings[0]) == 1


def test_magika(run):
    paths = [sample.path() for sample in files.SAMPLES.values()]
    results = run("magika", "identify_files.py", *paths * 25)
    assert results["labels"] == list(files.SAMPLES) * 25


@pytest.mark.heavy
def test_silero_vad(run, call):
    assert_finds_the_first_word(run("silero-vad", "find_speech_silero.py", call))


@pytest.mark.heavy
def test_faster_whisper_vad(run, call):
    assert_finds_the_first_word(run("faster-whisper", "find_speech_whisper.py", call))


def test_rapidocr(run):
    results = run("rapidocr", "read_pages.py", SCIKIT_IMAGE.file("skimage/data/page.png").path())
    assert "Region-based segmentation" in results["lines"]


@pytest.mark.heavy
def test_piper(run):
    HubFile(phonemes.PIPER.repository, f"{phonemes.PIPER.name}.json").path()
    words = "The quick brown fox jumps over the lazy dog. Hello, world. How long is this sentence?"
    results = run(
        "piper-tts", "speak.py", phonemes.PIPER.path(), words, tolerance=WORKLOADS["piper"].tolerance
    )
    assert 3 < len(results["samples"]) / 22_050 < 10


@pytest.mark.heavy
def test_sentence_transformers(run, minilm):
    results = run("sentence-transformers", "embed_sentence_transformers.py", minilm, *sentences())
    assert_finds_the_paraphrase(results["embeddings"])
    assert results["through_io_binding"] == results["embeddings"]


@pytest.mark.heavy
def test_fastembed(run, minilm):
    assert_finds_the_paraphrase(run("fastembed", "embed_fastembed.py", minilm, *sentences())["embeddings"])


@pytest.mark.heavy
def test_chromadb(run, minilm, tmp_path):
    # With its default model in this place, it downloads nothing.
    folder = tmp_path / ".cache/chroma/onnx_models/all-MiniLM-L6-v2/onnx"
    folder.mkdir(parents=True)
    vocabulary = HubFile("Xenova/all-MiniLM-L6-v2", "vocab.txt").path()
    for file in (minilm / "onnx/model.onnx", vocabulary, *minilm.glob("*.json")):
        (folder / file.name).symlink_to(file)
    results = run("chromadb", "search_chromadb.py", *sentences()[:8], env={"HOME": tmp_path})
    assert results["nearest"][:2] == ["0", "2"]


@pytest.mark.heavy
def test_optimums_quantizer(run, minilm):
    results = run("optimum-onnx", "quantize_optimum.py", minilm, *sentences()[:4])
    assert "MatMulInteger" in results["dynamic_operators"]
    assert "QuantizeLinear" in results["static_operators"]
    assert results["dynamic_nearest"] == results["static_nearest"] == 2


@pytest.mark.heavy
def test_onnxruntime_extensions(compare, client_python):
    version = VERSIONS["onnxruntime-extensions"]
    requirements = [f"onnxruntime-extensions=={version}", f"onnxruntime=={VERSIONS['onnxruntime']}", "onnx"]
    inputs = [
        HubFile(text.MINILM, "onnx/model.onnx"),
        HubFile(text.BERT, "vocab.txt"),
        HubFile(text.GPT2, "vocab.json"),
        HubFile(text.GPT2, "merges.txt"),
        HubFile("google-t5/t5-small", "spiece.model"),
        SCIKIT_IMAGE.file("skimage/data/astronaut.png"),
    ]
    python = client_python("onnxruntime-extensions", *requirements)
    command = [python, PROGRAMS / "extend_models.py", *(file.path() for file in inputs), *sentences()[:3]]
    results = compare("onnxruntime-extensions", version, command, python=True)
    embeddings = np.array(results["embeddings"])
    assert_finds_the_paraphrase(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))
    assert bytes(results["picture"]).startswith(b"\x89PNG")
