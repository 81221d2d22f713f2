"""Each way in which onnxruntime-genai generates, on the model in the folder given."""

import sys

import numpy as np
import onnxruntime_genai as genai
from reporting import report

PROMPT = [5, 81, 17, 33, 60, 9, 44]
PAD = 0
STEPS = 12


def generator_of(model, **search):
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(**search)
    return genai.Generator(model, parameters)


def go_on(generator, steps=STEPS):
    for _ in range(steps):
        if not generator.is_done():
            generator.generate_next_token()


def generated(model, prompts, count=1, adapters=None, **search):
    generator = generator_of(model, batch_size=len(prompts), max_length=len(PROMPT) + STEPS, **search)
    if adapters:
        generator.set_active_adapter(adapters, "tuned")
    generator.append_tokens(np.array(prompts, np.int32))
    go_on(generator)
    return np.concatenate([generator.get_sequence(i) for i in range(count * len(prompts))])


def conversation(model, **search):
    """Two turns, and the second again after going back to the first one's end, and to the very start."""
    generator = generator_of(model, **search)
    generator.append_tokens(PROMPT)
    go_on(generator)
    generator.get_logits()  # Brings the last token into the cache.
    end = len(generator.get_sequence(0))
    results = {}
    for name, start, turn in [("turns", None, [7, 8]), ("rewound", end, [70]), ("again", end, [7, 8])]:
        if start is not None:
            generator.rewind_to(start)
        generator.append_tokens(turn)
        results[f"logits, {name}"] = generator.get_logits().copy()
        go_on(generator)
        results[name] = generator.get_sequence(0).copy()
    generator.rewind_to(0)
    generator.append_tokens(PROMPT)
    go_on(generator)
    results["restarted"] = generator.get_sequence(0).copy()
    if not search:
        # A turn straight after a token, which only a shared cache allows, reads what was left there.
        generator.append_tokens([7, 8])
        results["logits, interrupted"] = generator.get_logits().copy()
    return results


def work():
    model = genai.Model(sys.argv[1])
    batch = [PROMPT, [*PROMPT[:4], PAD, PAD, PAD], PROMPT[::-1]]
    copying = {"past_present_share_buffer": False}
    adapters = genai.Adapters(model)
    adapters.load(f"{sys.argv[1]}/tuned.onnx_adapter", "tuned")
    return {
        "adapted": generated(model, [PROMPT], adapters=adapters),
        "greedy": generated(model, [PROMPT]),
        "greedy, copying": generated(model, [PROMPT], **copying),
        "greedy, in chunks": generated(model, [PROMPT], chunk_size=3),
        "sampled": generated(model, [PROMPT], do_sample=True, top_k=5, top_p=0.9, random_seed=1),
        "beams": generated(model, [PROMPT], 2, num_beams=3, num_return_sequences=2),
        "batch": generated(model, batch),
        "batch, copying": generated(model, batch, **copying),
        **conversation(model),
        **{f"{name}, copying": value for name, value in conversation(model, **copying).items()},
    }


report(work)
