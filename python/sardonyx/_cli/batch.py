"""`sardonyx batch`."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sardonyx import _native
from sardonyx._cli import arguments, terminal, units
from sardonyx._cli.model_files import locate_model
from sardonyx._cli.terminal import CommandError
from sardonyx._measure.runtimes import is_installed
from sardonyx.batch._worker import DEFAULT_ROWS_PER_RUN

if TYPE_CHECKING:
    from sardonyx.batch._pieces import Job
    from sardonyx.batch._source import File

_LOG_INTERVAL_SECONDS = 10


def _repeatable(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{meaning} Repeatable.")


def batch(
    model: arguments.Model,
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A Parquet file, or a folder of them.")],
    target: Annotated[str, typer.Argument(metavar="OUTPUT", help="The folder for the result.")],
    inputs: Annotated[
        list[str] | None,
        _repeatable("--input", "NAME=COLUMNS", "Feed an input from a column, or from several as in x=a,b,c."),
    ] = None,
    constants: Annotated[
        list[str] | None, _repeatable("--constant", "NAME=JSON", "Give an input one value for all rows.")
    ] = None,
    outputs: Annotated[
        list[str] | None, _repeatable("--output", "NAME[=COLUMN]", "Keep just this output, in this column.")
    ] = None,
    drop: Annotated[
        list[str] | None, _repeatable("--drop", "COLUMN", "Do not carry this column through.")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="The most rows in one run.")] = DEFAULT_ROWS_PER_RUN,
    row_by_row: Annotated[
        bool, typer.Option("--row-by-row", help="Run each row alone, for a model without a batch axis.")
    ] = False,
    mix_rows: Annotated[
        bool,
        typer.Option("--mix-rows", help="Run whole batches even if a row's result depends on the others."),
    ] = False,
    null_as_nan: Annotated[bool, typer.Option("--null-as-nan", help="Feed a null number as NaN.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")] = False,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster, as HOST:PORT or auto. By default, this machine alone.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="By default, as many as fit.")] = None,
    threads: Annotated[
        int | None, typer.Option("--threads", "-t", min=1, help="The CPUs of each worker.")
    ] = None,
    as_json: arguments.Json = False,
) -> None:
    """Score a Parquet data set through Ray Data, on this machine or on a cluster."""
    if not all(map(is_installed, ("ray", "pyarrow", "pandas"))):
        raise CommandError('`sardonyx batch` needs Ray Data: run `pip install "ray[data]"`.')
    from sardonyx.batch import _cluster
    from sardonyx.batch._destination import Destination
    from sardonyx.batch._pieces import Job
    from sardonyx.batch._source import Location, cut, find_files

    began = time.perf_counter()
    path = locate_model(model)
    settings = {
        "rows_per_run": batch_size,
        "row_by_row": row_by_row,
        "mix_rows": mix_rows,
        "null_as_nan": null_as_nan,
    }
    job = Job(path, settings | _bindings(path, inputs or [], constants or [], outputs or []), drop or [])
    with terminal.progress("Checking the model and the data"):
        _cluster.import_ray(is_local=not address)
        files = find_files(Location.of(source), _pass_over)
        destination = Destination(Location.of(target), Location.of(source), overwrite)
        rows_per_run = _rehearse(job, files)

    cpus = _native.default_thread_count()
    threads = threads or (max(cpus // workers, 1) if workers and not address else 1)
    total = sum(file.rows for file in files)
    with destination:
        with _cluster.connected(address, max(cpus, (workers or 1) * threads)) as nodes:
            places = sum(node // threads for node in nodes)
            if not places and not workers:
                raise CommandError(
                    f"No node of the cluster has {units.count(threads, 'CPU')}. Lower --threads, or give "
                    "--workers to wait for an autoscaler."
                )
            pieces = cut(files, workers or places, max(batch_size, rows_per_run))
            workers = min(workers or places, len(pieces))
            drafts = {}
            with _progress(total) as advance:
                for piece, draft in _cluster.write_drafts(job, pieces, destination.drafts, workers, threads):
                    drafts[piece.number] = draft
                    advance(piece.stop - piece.start)
        destination.publish(pieces, drafts)

    seconds = time.perf_counter() - began
    if as_json:
        terminal.show_json(
            {
                "rows": total,
                "files": len(pieces),
                "workers": workers,
                "threads": threads,
                "rows_per_run": rows_per_run,
                "seconds": seconds,
            }
        )
    else:
        terminal.say(
            f"Scored {units.count(total, 'row')} in {units.duration(seconds)}, "
            f"on {units.count(workers, 'worker')} of {units.count(threads, 'thread')}. "
            f"Wrote {units.count(len(pieces), 'file')} to {target}."
        )


def _bindings(model: Path, inputs: list[str], constants: list[str], outputs: list[str]) -> dict[str, Any]:
    declared = [info["name"] for info in _native.summarize_model(model)["inputs"]]
    if len(declared) == 1:
        inputs = [text if "=" in text else f"{declared[0]}={text}" for text in inputs]
    outputs = [text if "=" in text else f"{text}={text}" for text in outputs]
    return {
        "inputs": {name: text.split(",") for name, text in _pairs("--input", inputs).items()},
        "constants": {name: _json(name, text) for name, text in _pairs("--constant", constants).items()},
        "outputs": _pairs("--output", outputs),
    }


def _pairs(option: str, texts: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not name or not value:
            raise CommandError(f"{option} takes a name, '=' and a value; got '{text}'.")
        if name in pairs:
            raise CommandError(f"{option} gives '{name}' twice.")
        pairs[name] = value
    return pairs


def _json(name: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise CommandError(
            f'--constant {name} takes JSON, such as 1, [1, 2] or "text"; got {text}.'
        ) from None


def _pass_over(name: str) -> None:
    terminal.say(f"Passing over {name}, which is not Parquet.", "yellow", stderr=True)


def _rehearse(job: "Job", files: Sequence["File"]) -> int:
    """Scores the first row here, so that most mistakes show before a cluster is involved.

    Gives the most rows that share a run.
    """
    from sardonyx.batch._pieces import PieceScorer
    from sardonyx.batch._source import Piece

    scorer = PieceScorer(job)
    filled = [file for file in files if file.rows]
    for file in filled:
        scorer.check(file)
    for file in filled[:1]:
        list(scorer.score(Piece(0, file, 0, 1, 1)))
    return scorer.worker.rows_per_run


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and a line now and then in a log."""
    done, logged = 0, -float("inf")

    def advance(rows: int) -> None:
        nonlocal done, logged
        done += rows
        show(done / total)
        if not sys.stderr.isatty() and time.monotonic() - logged >= _LOG_INTERVAL_SECONDS:
            logged = time.monotonic()
            terminal.say(f"Scored {done:,} of {total:,} rows.", stderr=True)

    with terminal.progress(f"Scoring {units.count(total, 'row')}") as show:
        yield advance
