"""Runs in the builder's environment: `build_models.py FOLDER` makes a folder in it for each build."""

import copy
import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import peft
import safetensors.torch
import tokenizers
import torch
import transformers
from architectures import (
    ARCHITECTURES,
    COMMON,
    EXACT,
    ROUNDING,
    TOKENS,
    VOCABULARY,
    WITHOUT_PEER,
    folder_name,
)
from onnxruntime_genai.models import builder
from torch import nn


class Phi3SmallConfig(transformers.Phi3Config):
    model_type = "phi3small"


class Phi3SmallDecoderLayer(nn.Module):
    def __init__(self, config):
        super().__init__()
        hidden, inner = config.hidden_size, config.intermediate_size
        heads = config.num_attention_heads + 2 * config.num_key_value_heads
        self.input_layernorm = nn.LayerNorm(hidden)
        self.self_attn = nn.ModuleDict(
            {
                "query_key_value": nn.Linear(hidden, heads * config.head_dim),
                "dense": nn.Linear(hidden, hidden),
            }
        )
        self.post_attention_layernorm = nn.LayerNorm(hidden)
        self.mlp = nn.ModuleDict(
            {"up_proj": nn.Linear(hidden, 2 * inner), "down_proj": nn.Linear(inner, hidden)}
        )


class Phi3SmallForCausalLM(transformers.PreTrainedModel):
    """Its weights alone, which is all that the builder reads. transformers has no class like it."""

    config_class = Phi3SmallConfig

    def __init__(self, config):
        super().__init__(config)
        layers = nn.ModuleList(Phi3SmallDecoderLayer(config) for _ in range(config.num_hidden_layers))
        embeddings = nn.Embedding(config.vocab_size, config.hidden_size)
        norm = nn.LayerNorm(config.hidden_size)
        self.model = nn.ModuleDict({"embed_tokens": embeddings, "layers": layers, "final_layernorm": norm})
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.post_init()


transformers.AutoConfig.register("phi3small", Phi3SmallConfig)
transformers.AutoModelForCausalLM.register(Phi3SmallConfig, Phi3SmallForCausalLM)


def randomize(model):
    """transformers' own first values are so small, or so uniform, that a wrong layer would hardly show."""
    generator = torch.Generator().manual_seed(0)
    for name, weight in model.named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        if weight.ndim < 2 or "bias" in name:
            weight.data += 0.2 * noise
        else:
            weight.data = noise / weight.shape[-1] ** 0.5


def add_mxfp4_experts(path):
    """The builder quantises gpt-oss's experts from the 4-bit floats in which they are published."""
    tensors = safetensors.torch.load(path.read_bytes())
    for name in [name for name in tensors if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, depth, columns = tensors[name].shape
        blocks = (experts, columns, depth // 32)
        tensors[f"{name}_blocks"] = torch.randint(0, 256, (*blocks, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(121, 124, blocks, dtype=torch.uint8)
    safetensors.torch.save_file(tensors, path, {"format": "pt"})


@functools.cache
def checkpoint(name, scratch):
    architecture = ARCHITECTURES[name]
    kind = globals().get(architecture.weights) or getattr(transformers, architecture.weights)
    settings = copy.deepcopy({**COMMON, **architecture.config})
    if architecture.vision is not None:
        towers = {"vision_config": dict(architecture.vision)} if architecture.vision else {}
        settings = {"text_config": settings, **towers}
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings))
    randomize(model)
    folder = scratch / name
    model.save_pretrained(folder)
    if architecture.weights == "GptOssForCausalLM":
        add_mxfp4_experts(folder / "model.safetensors")
    if architecture.label:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps({**config, "architectures": [architecture.label]}))
    words = tokenizers.models.BPE({f"<{i}>": i for i in range(VOCABULARY)}, [])
    special = {"pad_token": "<0>", "bos_token": "<1>", "eos_token": "<2>"}
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), **special
    ).save_pretrained(folder)
    return folder


def write_adapter(weights, folder):
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj", "down_proj"], init_lora_weights=False)
    torch.manual_seed(0)
    peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(weights), config).save_pretrained(
        folder
    )


def write_cache_scales(scheme, path):
    step = 4 / (127 if scheme.startswith("int8") else 7)
    channels = COMMON["num_key_value_heads"] * COMMON["head_dim"]
    scale = step if scheme.endswith("tensor") else [step * (1 + i / channels) for i in range(channels)]
    scales = [scale] * COMMON["num_hidden_layers"]
    path.write_text(json.dumps({"scales": {"k_scales": scales, "v_scales": scales}}))


def replace_geglu(path):
    """ONNX Runtime's CPU provider lacks that gate for experts. The operators' own tests cover it."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.s == b"geglu":
                attribute.s = b"swiglu"
    onnx.save(model, path)


def build(recipe, folder, scratch):
    name, precision, *pairs = recipe.split()
    options = ARCHITECTURES[name].options | dict(pair.split("=") for pair in pairs)
    weights = checkpoint(name, scratch)
    if "adapter_path" in options:
        options["adapter_path"] = scratch / "adapter"
        write_adapter(weights, options["adapter_path"])
    if "kv_cache_quant_scheme" in options:
        options["kv_cache_scale_file"] = scratch / "scales.json"
        write_cache_scales(options["kv_cache_quant_scheme"], options["kv_cache_scale_file"])
    arguments = (None, str(weights), str(folder), precision, "cpu", str(scratch / "cache"))
    pairs = ["hf_token=false", *(f"{key}={value}" for key, value in options.items())]
    parsed = builder.parse_extra_options(*arguments, pairs)
    config = parsed["hf_details"]["hf_config"]
    for part in (config.get_text_config(), config):
        part.update(copy.deepcopy(ARCHITECTURES[name].respelled))
    builder.create_model(*arguments, **parsed)
    if name == "gemma4-moe":
        replace_geglu(folder / "model.onnx")
    if recipe in WITHOUT_PEER:
        original = getattr(transformers, ARCHITECTURES[name].weights).from_pretrained(weights)
        np.save(folder / "expected.npy", original(torch.tensor([TOKENS])).logits[0].detach().numpy())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for each in [*EXACT, *ROUNDING]:
            build(each, Path(sys.argv[1], folder_name(each)), Path(temporary))
