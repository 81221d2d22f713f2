"""Hands pieces to workers through Ray Data."""

import contextlib
import dataclasses
import logging
import os
import re
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

from sardonyx.batch import SharedModel
from sardonyx.batch._pieces import Job, PieceWriter
from sardonyx.batch._source import Location, Piece
from sardonyx.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

_CONNECT_SECONDS = 10
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


def import_ray(is_local: bool) -> None:
    """Ray reads these variables as it is imported. Importing it also teaches Arrow Ray's tensor types."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Ray Data trips an error-level notice of Ray's core in every run.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if is_local:
        # Despite its name, this is what keeps a cluster on loopback under Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    # A slow model may take any time over a piece.
    context.execution_no_progress_timeout_s = -1
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


@contextlib.contextmanager
def connected(address: str | None, local_cpus: int) -> Iterator[list[int]]:
    """Joins a cluster, or starts one on this machine. Yields the CPUs of each node."""
    import ray

    if address and address != "auto":
        _require_listener(address)
    with contextlib.ExitStack() as stack:
        # Ray reports a worker's death on standard output, where the result goes.
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        stack.callback(ray.shutdown)
        try:
            if address:
                ray.init(address, **_QUIET)
            else:
                _start_secluded(local_cpus)
        except (ConnectionError, ValueError) as error:
            raise Fail(f"Cannot {f'join Ray at {address}' if address else 'start Ray'}: {error}") from None
        # Ray's own handler prints a stack, as for a crash.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        yield [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]


def _start_secluded(cpus: int) -> None:
    """Starts a Ray that contacts nothing outside this machine."""
    import ray

    # Even without the dashboard, and with reporting off, Ray starts a server whose only job is to report
    # usage, and which asks the clouds' metadata addresses where it runs. No option leaves it out.
    with mock.patch("ray._private.node.Node.start_api_server"):
        # A TPU that Ray found would be looked up at a metadata address too.
        ray.init("local", num_cpus=cpus, num_gpus=0, resources={"TPU": 0}, include_dashboard=False, **_QUIET)


def _require_listener(address: str) -> None:
    """Ray would try an address where nothing listens for minutes."""
    parts = re.fullmatch(r"\[?([\w.:%-]+?)\]?:(\d{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InvalidArgument(f"--address takes the head node's HOST:PORT, or auto; got '{address}'.")
    try:
        socket.create_connection((parts[1], int(parts[2])), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Fail(
            f"Cannot reach {address}: {error.strerror or error}. Give the address that `ray start --head` "
            "printed, and run this on a node of that cluster."
        ) from None


def write_drafts(
    job: Job, pieces: Sequence[Piece], drafts: Location, workers: int, threads: int
) -> Iterator[tuple[Piece, str]]:
    """Yields each piece with its draft, as they are done. Ray repeats those of workers that die."""
    import ray

    if not pieces:
        return
    if isinstance(job.model, Path):
        job = dataclasses.replace(job, model=SharedModel(job.model))
    numbers = ray.data.from_items(
        [{"piece": piece.number} for piece in pieces], override_num_blocks=len(pieces)
    )
    receipts = numbers.map_batches(
        PieceWriter,
        fn_constructor_args=(job, pieces, drafts),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=threads,
    )
    try:
        for receipt in receipts.iter_rows():
            if receipt["error"]:
                raise Fail(receipt["error"])
            yield pieces[receipt["piece"]], receipt["draft"]
    except ray.exceptions.RayError as error:
        raise Fail(f"A worker failed. Every node needs the same version of sardonyx[ray].\n{error}") from None
