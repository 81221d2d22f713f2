"""`write_random_llama FOLDER` writes random bfloat16 weights for the Llama of FOLDER/config.json."""

import json
import math
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file


def write_random_llama(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    width, inner = config["hidden_size"], config["intermediate_size"]
    cached = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (cached, width),
        "self_attn.v_proj": (cached, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"embed_tokens": (config["vocab_size"], width), "norm": (width,)} | {
        f"layers.{index}.{name}": shape
        for index in range(config["num_hidden_layers"])
        for name, shape in layer.items()
    }
    # Each matrix starts at its own place in one pool, so that no runtime finds two alike.
    size = max(map(math.prod, shapes.values())) + len(shapes)
    pool = (0.02 * np.random.default_rng(0).standard_normal(size, np.float32)).astype(ml_dtypes.bfloat16)
    tensors = {
        f"model.{name}.weight": (
            pool[start : start + math.prod(shape)].reshape(shape)
            if len(shape) == 2
            else np.ones(shape, pool.dtype)
        )
        for start, (name, shape) in enumerate(shapes.items())
    }
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


if __name__ == "__main__":
    write_random_llama(Path(sys.argv[1]))
