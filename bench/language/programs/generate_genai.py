"""Greedy generation with onnxruntime-genai, at the model's own `max_length`."""

import json
from collections.abc import Callable
from typing import Any

import onnxruntime_genai as genai

from language.programs.serving import serve, time_generation


def load(folder: str, threads: int) -> Callable[..., dict[str, Any]]:
    config = genai.Config(folder)
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = genai.Model(config)

    def generate(prompt: list[int], tokens: int) -> dict[str, Any]:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(do_sample=False, min_length=len(prompt) + tokens + 1)
        generator = genai.Generator(model, parameters)

        def read_prompt() -> None:
            generator.append_tokens(prompt)
            generator.generate_next_token()

        return time_generation(read_prompt, generator.generate_next_token, tokens)

    return generate


if __name__ == "__main__":
    serve(load)
