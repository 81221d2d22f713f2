"""Hands pieces to workers through Ray Data."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sardonyx.batch import SharedModel
from sardonyx.batch._pieces import Job, PieceWriter
from sardonyx.batch._source import Location, Piece
from sardonyx.capi.onnxruntime_pybind11_state import Fail


def import_ray(is_local: bool) -> None:
    """Ray reads these variables as it is imported. Importing it also teaches Arrow Ray's tensor types."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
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

    local = {} if address else {"num_cpus": local_cpus, "include_dashboard": False}
    try:
        try:
            ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **local)
        except (ConnectionError, ValueError) as error:
            raise Fail(f"Cannot {f'join Ray at {address}' if address else 'start Ray'}: {error}") from None
        yield [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    finally:
        ray.shutdown()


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
