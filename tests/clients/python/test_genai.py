"""onnxruntime-genai, on a tiny decoder in the form that its builder gives a Llama."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from tests.clients.conftest import ENVIRONMENT, EXEC

import sardonyx
from support import parse, random
from zoo.genai_builder import GENAI_VERSION

PROGRAM = Path(__file__).with_name("programs") / "generate_genai.py"
VOCABULARY, HIDDEN, HEADS, KEY_HEADS, HEAD_SIZE, LAYERS, CONTEXT = 96, 64, 4, 2, 16, 2, 128


def layer(i):
    heads = f"num_heads = {HEADS}, kv_num_heads = {KEY_HEADS}"
    return f"""
        a{i} = SimplifiedLayerNormalization(x{i}, gain)
        qkv{i} = MatMul(a{i}, in{i})
        b{i}, new_k{i}, new_v{i} = com.microsoft.GroupQueryAttention<{heads}, do_rotary = 1>(
            qkv{i}, , , k{i}, v{i}, last, total, cosines, sines)
        c{i} = MatMul(b{i}, out{i})
        x{i + 1} = Add(x{i}, c{i})
    """


def tiny_decoder():
    caches = [f"{kind}{i}" for i in range(LAYERS) for kind in "kv"]
    past = ", ".join(f"float[batch, {KEY_HEADS}, past, {HEAD_SIZE}] {name}" for name in caches)
    present = ", ".join(f"float[batch, {KEY_HEADS}, total, {HEAD_SIZE}] new_{name}" for name in caches)
    text = f"""decoder (int64[batch, length] input_ids, int64[batch, total] attention_mask, {past},
        float[{HIDDEN}, rank] lora_a, float[rank, {HIDDEN}] lora_b)
        => (float[batch, length, {VOCABULARY}] logits, {present}) {{
        counts = ReduceSum<keepdims = 0>(attention_mask, one)
        positions = Sub(counts, one)
        last = Cast<to = 6>(positions)
        mask_length = Shape<start = 1>(attention_mask)
        total = Cast<to = 6>(mask_length)
        x0 = Gather(embeddings, input_ids)
        {"".join(map(layer, range(LAYERS)))}
        narrow = MatMul(x{LAYERS}, lora_a)
        change = MatMul(narrow, lora_b)
        adapted = Add(x{LAYERS}, change)
        logits = MatMul(adapted, head)
    }}"""
    angles = np.outer(np.arange(CONTEXT), 100.0 ** -np.linspace(0, 1, HEAD_SIZE // 2)).astype(np.float32)
    return parse(
        text,
        one=[1],
        lora_a=random(HIDDEN, 0),
        lora_b=random(0, HIDDEN),
        gain=np.ones(HIDDEN, np.float32),
        cosines=np.cos(angles),
        sines=np.sin(angles),
        embeddings=random(VOCABULARY, HIDDEN),
        head=random(HIDDEN, VOCABULARY) / 16,
        **{f"in{i}": random(HIDDEN, (HEADS + 2 * KEY_HEADS) * HEAD_SIZE, seed=i) / 6 for i in range(LAYERS)},
        **{f"out{i}": random(HIDDEN, HIDDEN, seed=i) / 4 for i in range(LAYERS)},
    )


def write_adapter(path, **parameters):
    adapter = onnxruntime.AdapterFormat()
    adapter.set_parameters(
        {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in parameters.items()}
    )
    adapter.export_adapter(str(path))


@pytest.fixture
def command(client_python, tmp_path):
    folder = tmp_path / "decoder"
    folder.mkdir()
    onnx.save(tiny_decoder(), folder / "model.onnx")
    write_adapter(folder / "tuned.onnx_adapter", lora_a=random(HIDDEN, 4) / 4, lora_b=random(4, HIDDEN))
    decoder = {
        "filename": "model.onnx",
        "session_options": {"log_id": "onnxruntime-genai", "provider_options": []},
        "inputs": {"past_key_names": "k%d", "past_value_names": "v%d"},
        "outputs": {"present_key_names": "new_k%d", "present_value_names": "new_v%d"},
        "hidden_size": HIDDEN,
        "head_size": HEAD_SIZE,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "num_hidden_layers": LAYERS,
    }
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "vocab_size": VOCABULARY}
    config = {
        "model": {"type": "llama", "context_length": CONTEXT, "decoder": decoder, **tokens},
        "search": {"max_length": CONTEXT, "min_length": CONTEXT, "past_present_share_buffer": True},
    }
    (folder / "genai_config.json").write_text(json.dumps(config))
    python = client_python("onnxruntime-genai", f"onnxruntime-genai=={GENAI_VERSION}", "onnxruntime==1.32.0")
    return [python, PROGRAM, folder]


def assert_is_consistent(results):
    greedy = results["greedy"]
    assert len(set(greedy[7:])) > 3, "a model that repeats itself would show little"
    for name in ("greedy, copying", "greedy, in chunks", "batch", "turns", "rewound", "restarted"):
        assert results[name][: len(greedy)] == greedy, name
    assert results["sampled"] != greedy != results["adapted"]
    assert results["again"] == results["turns"] == results["again, copying"] != results["rewound"]


def test_under_exec(compare, command):
    assert_is_consistent(compare("onnxruntime-genai", GENAI_VERSION, command))


def test_with_the_stand_in(compare, command, tmp_path):
    """A folder holds the two packages side by side, as an environment would."""
    packages = tmp_path / "packages"
    options = ["--no-deps", "--no-build-isolation", "--no-compile", f"--target={packages}"]
    stand_in = Path(__file__).parents[3] / "stand-in"
    subprocess.run([sys.executable, "-m", "pip", "install", *options, stand_in], check=True)
    (packages / "sardonyx").symlink_to(Path(sardonyx.__file__).parent)
    launcher = ("env", f"PYTHONPATH={packages}")
    assert_is_consistent(compare("onnxruntime-genai", GENAI_VERSION, command, launcher=launcher))


def test_a_damaged_adapter_is_refused(command, tmp_path):
    whole = (command[-1] / "tuned.onnx_adapter").read_bytes()
    for i, content in enumerate([b"", b"plain text", whole[:40], whole[: len(whole) // 2], whole[:-8]]):
        (tmp_path / f"{i}.damaged").write_bytes(content)
    script = """if True:
        import sys, onnxruntime_genai as genai
        adapters = genai.Adapters(genai.Model(sys.argv[1]))
        for path in sys.argv[2:]:
            try:
                adapters.load(path, path)
            except RuntimeError as error:
                print(error)
    """
    arguments = [command[0], "-c", script, command[-1], *tmp_path.glob("*.damaged")]
    printed = subprocess.check_output([*EXEC, *arguments], env=ENVIRONMENT, text=True)
    assert printed.count("Cannot load the adapter in") == 5, printed
