"""What the cache of compiled models saves: time at start-up, and memory among processes."""

import contextlib
import re
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sardonyx._measure.isolation import IsolatedSubject
from sardonyx._measure.runtimes import ONNXRUNTIME, SARDONYX, Config
from zoo import Workload
from zoo.cache import cache_root

PROCESSES = 4


@dataclass(frozen=True)
class SharedMemory:
    """Of several processes that each run one model, interpreters included."""

    title: str
    cached_bytes: int
    uncached_bytes: int
    peer_bytes: int


def startup_seconds(workload: Workload, threads: int, starts: int) -> float:
    with _filled_cache(workload, threads) as config:
        return statistics.median(_start_once(workload, threads, config) for _ in range(starts))


def shared_memory(workload: Workload) -> SharedMemory:
    with _filled_cache(workload, 1) as config:
        cached = _bytes_in_all(workload, SARDONYX, config)
    others = (_bytes_in_all(workload, runtime, None) for runtime in (SARDONYX, ONNXRUNTIME))
    return SharedMemory(workload.title, cached, *others)


@contextlib.contextmanager
def _filled_cache(workload: Workload, threads: int) -> Iterator[Config]:
    # Beside the models, since the system's temporary folder may be in memory.
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="compiled-", dir=cache_root()) as folder:
        config = {"session.cache_dir": folder}
        _start_once(workload, threads, config)
        yield config


def _subject(workload: Workload, runtime: str, threads: int, config: Config | None) -> IsolatedSubject:
    return IsolatedSubject(runtime, workload.model(), [workload.feeds()[0]], threads, config)


def _start_once(workload: Workload, threads: int, config: Config) -> float:
    with contextlib.closing(_subject(workload, SARDONYX, threads, config)) as subject:
        return subject.start().seconds


def _bytes_in_all(workload: Workload, runtime: str, config: Config | None) -> int:
    """The sum of the proportional set sizes, in which a page that the processes share counts once."""
    with contextlib.ExitStack() as cleanup:
        subjects = [
            cleanup.enter_context(contextlib.closing(_subject(workload, runtime, 1, config)))
            for _ in range(PROCESSES)
        ]
        for subject in subjects:
            subject.start()
        reports = "".join(Path(f"/proc/{subject.pid}/smaps_rollup").read_text() for subject in subjects)
        return 1024 * sum(map(int, re.findall(r"^Pss:\s*(\d+) kB", reports, re.MULTILINE)))
