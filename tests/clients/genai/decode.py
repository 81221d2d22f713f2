"""Runs in genai's environment: `decode.py RESULTS MODEL...` saves the logits of a prompt and of given tokens.

What the runtime refuses is saved as text, so that it fails only that model's test.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime_genai as genai
from architectures import PROMPT, TOKENS


def logits_of(folder):
    model = genai.Model(str(folder))
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=len(TOKENS) + 1)
    generator = genai.Generator(model, parameters)
    audio = np.random.default_rng(0).standard_normal((1, 80, 3000), np.float32)  # genai borrows it.
    if model.type == "whisper":
        generator.set_model_input("audio_features", audio)
    generator.append_tokens(TOKENS[:PROMPT])
    rows = [*generator.get_output("logits")[0].copy()]
    for token in TOKENS[PROMPT:]:
        # Both runtimes must go on with the same tokens, however close their own choices are.
        generator.set_logits(np.eye(len(rows[0]), dtype=np.float32)[token].reshape(1, 1, -1))
        generator.generate_next_token()
        rows.append(generator.get_logits()[0, 0].copy())
    return np.array(rows, np.float32)


for each in map(Path, sys.argv[2:]):
    try:
        result = logits_of(each)
    except RuntimeError as error:
        result = np.array(str(error))
    np.save(Path(sys.argv[1], f"{each.name}.npy"), result)
