"""Several callers run shared sessions on random shapes, while some runs fail or are stopped: `make soak`.

Every result must have the bits of a serial run on one thread, and memory must not grow.
"""

import argparse
import collections
import hashlib
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

import sardonyx
from sardonyx._system import usage
from support import parse, random, session

#: Of the last quarter's median resident memory over the second's. The first quarter is for warming up.
MOST_GROWTH = 1.05


def vision():
    model = parse(
        """g (float[n, 3, h, w] x) => (float[n, 16, a, b] features, float[n, 16] scores) {
            c = Conv<pads = [1, 1, 1, 1]>(x, stem)  r = Relu(c)
            d = Conv<pads = [1, 1, 1, 1]>(r, mix)  s = Add(d, r)
            e = Conv<pads = [1, 1, 1, 1], group = 16>(s, depthwise)
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e)
            features = Resize<mode = "linear">(p, "", scales)
            g = GlobalAveragePool(p)  f = Flatten(g)  scores = Softmax(f)
        }""",
        stem=random(16, 3, 3, 3),
        mix=random(16, 16, 3, 3) / 12,
        depthwise=random(16, 1, 3, 3) / 9,
        scales=np.float32([1, 1, 1.5, 1.5]),
    )
    return model, lambda draw: {
        "x": draw.random((draw.integers(1, 3), 3, *draw.integers(2, 64, 2)), np.float32)
    }


def encoder():
    model = parse(
        """g (int64[n, t] x) => (float[n, t, 64] y) {
            e = Gather(table, x)  q = MatMul(e, wq)  k = MatMul(e, wk)  v = MatMul(e, wv)
            kt = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, kt)  p = Softmax(s)  a = MatMul(p, v)
            r = Add(a, e)  l = LayerNormalization(r, gain)  u = MatMul(l, up)
            h = Gelu(u)  y = MatMul(h, down)
        }""",
        table=random(100, 64),
        gain=random(64),
        up=random(64, 256) / 8,
        down=random(256, 64) / 16,
        **{name: random(64, 64, seed=seed) / 8 for seed, name in enumerate(["wq", "wk", "wv"])},
    )
    return model, lambda draw: {"x": draw.integers(0, 100, (draw.integers(1, 4), draw.integers(1, 160)))}


def control_flow():
    """Its shapes depend on the data."""
    model = parse(
        """g (float[n] x, int64 trips) => (float[m] grown, int64[1, k] places) {
            grown = Loop(trips, yes, x) <body = step (int64 i, bool go, float[a] old) => (bool on, new) {
                on = Identity(go)  keep = Greater(old, half)  kept = Compress(old, keep)  bent = Sin(kept)
                new = Concat<axis = 0>(x, bent)
            }>
            high = Greater(grown, half)  places = NonZero(high)
        }""",
        yes=True,
        half=np.float32(0.5),
    )
    return model, lambda draw: {
        "x": draw.random(draw.integers(0, 30_000), np.float32),
        "trips": np.array(draw.integers(0, 5)),
    }


def digest(outputs):
    return [(x.shape, hashlib.sha1(x, usedforsecurity=False).digest()) for x in outputs]


class Service(NamedTuple):
    make_feed: object
    shared: list
    model: object


def services():
    return [
        Service(make_feed, [session(model, threads=threads) for threads in (0, 1, 3)], model)
        for model, make_feed in (vision(), encoder(), control_flow())
    ]


def call(all_services, seed, goes_on):
    """One caller. Returns how many calls ended in each way."""
    draw, tally = np.random.default_rng(seed), collections.Counter()
    serial = [session(service.model) for service in all_services]
    while goes_on(tally.total()):
        which = draw.integers(len(all_services))
        service = all_services[which]
        loaded, feed = service.shared[draw.integers(3)], service.make_feed(draw)
        options, mishap = sardonyx.RunOptions(), draw.integers(40)
        if mishap == 0:
            options.timeout = draw.uniform(1e-6, 1e-3)
        if mishap == 1 and feed["x"].dtype == np.int64:
            feed["x"][-1, -1] = 1000
        if mishap == 2 and draw.integers(50) == 0:
            loaded.release_memory()
        try:
            outputs = loaded.run(None, feed, options)
        except sardonyx.Error:
            if mishap > 1:
                raise
            tally["stopped" if mishap == 0 else "refused"] += 1
        else:
            tally["right" if digest(outputs) == digest(serial[which].run(None, feed)) else "wrong"] += 1
    return tally


def soak(callers, goes_on):
    """Returns the tally of the calls, and samples of resident memory."""
    all_services, samples = services(), []
    with ThreadPoolExecutor(callers) as threads:
        running = [threads.submit(call, all_services, seed, goes_on) for seed in range(callers)]
        while wait(running, timeout=0.25).not_done:
            samples.append(usage.resident_bytes())
    return sum((each.result() for each in running), collections.Counter()), samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--callers", type=int, default=8)
    options = parser.parse_args()
    if options.seconds < 2 or options.callers < 1:
        parser.error("it takes at least 2 seconds and 1 caller")
    end = time.monotonic() + options.seconds
    tally, samples = soak(options.callers, lambda _: time.monotonic() < end)
    quarters = [statistics.median(quarter) for quarter in np.array_split(samples, 4)]
    print("Calls:", ", ".join(f"{tally[way]} {way}" for way in ("right", "wrong", "stopped", "refused")))
    print("Median resident MB in each quarter:", *(f"{each / 1e6:.1f}" for each in quarters))
    return 0 if tally["right"] and not tally["wrong"] and quarters[3] <= quarters[1] * MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
