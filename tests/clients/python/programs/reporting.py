"""How a client's program hands its results to the test."""

import json
import time


def report(work):
    """Runs `work`, which loads the client's models and returns arrays or lists by name."""
    start = time.perf_counter()
    results = work()
    seconds = time.perf_counter() - start
    print(json.dumps({"results": results, "seconds": seconds}, default=lambda array: array.tolist()))
