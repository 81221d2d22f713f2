"""A contender's side of `language.contenders`: a line of JSON in, a line of JSON out."""

import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _memory_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _wait_until_quiet() -> None:
    """Threads that still spin would slow the next contender."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.012)
        if time.process_time() - before < 0.002:
            return


def seconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def time_generation(
    read_prompt: Callable[[], object], decode: Callable[[], object], tokens: int
) -> dict[str, float]:
    return {
        "prompt_seconds": seconds_of(read_prompt),
        "token_seconds": statistics.median(seconds_of(decode) for _ in range(tokens)),
    }


def serve(load: Callable[[str, int], Callable[..., dict[str, Any]]]) -> None:
    """Calls `load(model, threads)` with the command's arguments, and what it returns with each request."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _memory_bytes("VmRSS")
    answer = load(sys.argv[1], int(sys.argv[2]))
    is_sardonyx = "libsardonyx" in Path("/proc/self/maps").read_text()
    print(json.dumps({"is_sardonyx": is_sardonyx}), file=replies, flush=True)
    for request in sys.stdin:
        reply = answer(**json.loads(request)) | {"peak_bytes": _memory_bytes("VmHWM") - before}
        _wait_until_quiet()
        print(json.dumps(reply), file=replies, flush=True)
