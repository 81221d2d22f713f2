"""Times one workload on builds of the C library, such as a reduced and a full one, in turns of 20 ms."""

import argparse
import ctypes
import os
import statistics
import sys
import time
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int64, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path

import numpy as np
from onnx import helper

from sardonyx import _native
from zoo import WORKLOADS, Feed

API_VERSION = 16
LOG_ERRORS = 3
TURN_SECONDS = 0.02


class Slot(IntEnum):
    """Positions in OrtApi."""

    ERROR_MESSAGE = 2
    CREATE_ENVIRONMENT = 3
    CREATE_SESSION = 7
    RUN = 9
    CREATE_OPTIONS = 10
    SET_THREADS = 24
    WRAP_TENSOR = 49
    CREATE_MEMORY_INFO = 69
    RELEASE_VALUE = 96


class Contestant:
    """One library's session, with its inputs. It lasts until the process ends."""

    def __init__(
        self, library: Path, model: Path, feed: Feed, output_names: list[str], threads: int = 1
    ) -> None:
        base = CFUNCTYPE(POINTER(c_void_p))(("OrtGetApiBase", ctypes.CDLL(str(library.absolute()))))()
        self.api = CFUNCTYPE(POINTER(c_void_p), ctypes.c_uint32)(base[0])(API_VERSION)
        environment = self.create(Slot.CREATE_ENVIRONMENT, LOG_ERRORS, b"")
        options = self.create(Slot.CREATE_OPTIONS)
        self.call(Slot.SET_THREADS, options, threads)
        self.session = self.create(Slot.CREATE_SESSION, environment, os.fsencode(model), options)
        memory = self.create(Slot.CREATE_MEMORY_INFO, 0, 0)
        self.arrays = [np.array(array, order="C") for array in feed.values()]
        self.inputs = (c_void_p * len(feed))()
        for i, array in enumerate(self.arrays):
            data = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
            shape = (c_int64 * array.ndim)(*array.shape), c_size_t(array.ndim)
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            self.inputs[i] = self.create(Slot.WRAP_TENSOR, memory, *data, *shape, element)
        self.input_names = (c_char_p * len(feed))(*map(str.encode, feed))
        self.output_names = (c_char_p * len(output_names))(*map(str.encode, output_names))

    def call(self, slot: Slot, *arguments: object) -> None:
        if status := CFUNCTYPE(c_void_p)(self.api[slot])(*arguments):
            sys.exit(CFUNCTYPE(c_char_p, c_void_p)(self.api[Slot.ERROR_MESSAGE])(status).decode())

    def create(self, slot: Slot, *arguments: object) -> c_void_p:
        self.call(slot, *arguments, byref(made := c_void_p()))
        return made

    def time_turn(self) -> float:
        """The median call. A turn outlasts the spinning of the other libraries' workers."""
        calls = [self.time_call()]
        while sum(calls) < TURN_SECONDS:
            calls.append(self.time_call())
        return statistics.median(calls)

    def time_call(self, destinations: Sequence[int | None] = ()) -> float:
        """`destinations` are the values that the first outputs are written to."""
        outputs = (c_void_p * len(self.output_names))(*destinations)
        given = self.input_names, self.inputs, c_size_t(len(self.inputs))
        began = time.perf_counter()
        self.call(Slot.RUN, self.session, None, *given, self.output_names, c_size_t(len(outputs)), outputs)
        seconds = time.perf_counter() - began
        for output in outputs[len(destinations) :]:
            CFUNCTYPE(None, c_void_p)(self.api[Slot.RELEASE_VALUE])(output)
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS, metavar="WORKLOAD", help="from `python -m zoo --list`")
    parser.add_argument("libraries", nargs="+", type=Path, metavar="LIBRARY", help="ratios are to the first")
    parser.add_argument("--seconds", type=float, default=10, help="of timing in all (default: 10)")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if missing := [str(path) for path in options.libraries if not path.is_file()]:
        parser.error(f"no file {', '.join(missing)}")
    workload = WORKLOADS[options.workload]
    model, feed = workload.model(), workload.feeds()[0]
    names = [output["name"] for output in _native.summarize_model(model)["outputs"]]
    contestants = [Contestant(path, model, feed, names, options.threads) for path in options.libraries]

    rounds: list[list[float]] = []
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline or not rounds:
        rounds.append([each.time_turn() for each in contestants])
    for i, path in enumerate(options.libraries):
        median = statistics.median(times[i] for times in rounds)
        ratio = statistics.median(times[0] / times[i] for times in rounds)
        print(f"{path}: {median * 1e3:.4g} ms, {ratio:.2f}x")


if __name__ == "__main__":
    main()
