"""Times GPT-2's last tokens up to position 1,000, with and without a cache that grows in place.

The tokens before them are read in one call. Each runtime then decodes with its own cache, a token at a time
and in turn with the others, and its logits must agree with ONNX Runtime's.
"""

import argparse
import statistics
import sys
import time
from typing import Any

import numpy as np
import onnxruntime

import sardonyx
from zoo import WORKLOADS, Feed
from zoo.inputs import decoding, text

PEER = "onnxruntime"
GPT2 = WORKLOADS["gpt2"]
MOST_POSITIONS = 1024
WARM_UP_TOKENS = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=1000, help="the position to decode up to")
    parser.add_argument("--tokens", type=int, default=30, help="how many of the last tokens to time")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    if not 0 < arguments.tokens < arguments.length - WARM_UP_TOKENS or arguments.length > MOST_POSITIONS:
        parser.error(f"--length must be at most {MOST_POSITIONS}, and leave a prompt before the --tokens")
    return arguments


def load(runtime: Any, threads: int, *, grow: bool = False) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    if grow:
        options.add_session_config_entry("session.grow_caches_in_place", "1")
    return runtime.InferenceSession(GPT2.model(), options)


def require_agreement(outputs: dict[str, Feed]) -> None:
    expected = outputs[PEER]["logits"][:, -1]
    for name, results in outputs.items():
        error = np.abs(results["logits"][:, -1] - expected).max() / np.abs(expected).max()
        if not error <= GPT2.tolerance:
            sys.exit(f"The logits of {name} are off by {error:.1e} of the largest.")


def time_calls(sessions: dict[str, Any], prompt: int, calls: int, pause: float) -> dict[str, list[float]]:
    ids = text.passage_tokens(text.GPT2, prompt)
    feeds = {name: decoding.prompt_feed(session, ids) for name, session in sessions.items()}
    output_names = [output.name for output in sessions[PEER].get_outputs()]
    seconds: dict[str, list[float]] = {name: [] for name in sessions}
    for _ in range(calls):
        outputs = {}
        for name, session in sessions.items():
            time.sleep(pause)
            start = time.perf_counter()
            results = session.run(None, feeds[name])
            seconds[name].append(time.perf_counter() - start)
            outputs[name] = dict(zip(output_names, results, strict=True))
        require_agreement(outputs)
        token = outputs[PEER]["logits"][:, -1:].argmax(axis=-1)
        feeds = {name: decoding.next_feed(feeds[name], outputs[name], token) for name in sessions}
    return seconds


def main() -> None:
    arguments = parse_arguments()
    sessions = {
        PEER: load(onnxruntime, arguments.threads),
        "sardonyx": load(sardonyx, arguments.threads),
        "sardonyx, in place": load(sardonyx, arguments.threads, grow=True),
    }
    decoded = arguments.tokens + WARM_UP_TOKENS
    # One runtime's workers must stop spinning before the next is timed.
    pause = 0.2 if arguments.threads > 1 else 0
    seconds = time_calls(sessions, arguments.length - decoded, 1 + decoded, pause)
    medians = {name: statistics.median(times[-arguments.tokens :]) for name, times in seconds.items()}
    print(f"GPT-2, the {arguments.tokens} tokens up to {arguments.length}, threads: {arguments.threads}")
    for name, median in medians.items():
        print(f"{name:20} {median * 1e3:7.2f} ms a token  {medians[PEER] / median:5.2f}x")


if __name__ == "__main__":
    main()
