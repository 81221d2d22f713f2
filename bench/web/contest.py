"""Times two runtimes on one workload, in turns, so that a change in the machine's speed hits both."""

import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Browser

from sardonyx._measure.agreement import difference
from web.packages import browser_entry
from web.server import serve
from web.tab import PAGE, Arrays, Tab, decode, encode, open_tab
from zoo import Workload

_TIMING = "/timing.js"
_TURN_SECONDS = 0.1
_FEWEST_TURNS = 5
#: Chromium first compiles WebAssembly quickly, and then, in the background, compiles the hot functions well.
_WARMING_TURNS = 2
#: Lets the threads of the last contender stop spinning.
_PAUSE_SECONDS = 0.03
#: Lets the browser finish ending the last tab's process, and starting the next one's.
_SETTLING_SECONDS = 0.2

#: What both contenders get in `env.wasm`.
Flags = Mapping[str, object]


@dataclass(frozen=True)
class Pairs:
    """Figures of Sardonyx and of the peer, a pair from each round."""

    rounds: Sequence[Sequence[float]]

    @property
    def medians(self) -> list[float]:
        return [statistics.median(figures) for figures in zip(*self.rounds, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(theirs / ours for ours, theirs in self.rounds)


@dataclass(frozen=True)
class Contest:
    workload: Workload
    latency: Pairs
    #: From an empty page until the session is there, and until its first result.
    creation: Pairs
    first_result: Pairs
    difference: float
    #: The `.wasm` file that each contender fetched.
    modules: Sequence[Path]

    @property
    def agrees(self) -> bool:
        return self.difference <= self.workload.tolerance


class _Contender:
    """A package in a new tab, which has just given its first result."""

    def __init__(self, tab: Tab, package: Path, flags: Flags, feed: Arrays) -> None:
        self._tab = tab
        fetched: list[str] = []
        tab.page.on("request", lambda request: fetched.append(urlsplit(request.url).path))
        entry = f"/package/{browser_entry(package)}"
        time.sleep(_SETTLING_SECONDS)
        start = tab.call(_TIMING, "start", entry, flags, "/model.onnx", encode(feed))
        self.created: float = start["created"]
        self.finished: float = start["finished"]
        self.outputs = decode(start["outputs"])
        (module,) = {path for path in fetched if path.endswith(".wasm")}
        self.module = package / module.removeprefix("/package/")

    def turn(self, seconds: float = _TURN_SECONDS) -> float:
        time.sleep(_PAUSE_SECONDS)
        return float(statistics.median(self._tab.call(_TIMING, "time", seconds)))


def _latency(contenders: Sequence[_Contender], seconds: float) -> Pairs:
    for contender in list(contenders) * _WARMING_TURNS:
        contender.turn(seconds / 4)
    rounds: list[list[float]] = []
    end = time.monotonic() + seconds * len(contenders)
    while len(rounds) < _FEWEST_TURNS or time.monotonic() < end:
        rounds.append([contender.turn() for contender in contenders])
    return Pairs(rounds)


def hold(
    browser: Browser, packages: Sequence[Path], workload: Workload, flags: Flags, seconds: float, starts: int
) -> Contest:
    """`packages` are the folders of Sardonyx and the peer. Each starts `starts` times, and runs `seconds`."""
    (feed,) = workload.feeds()
    with ExitStack() as stack:
        mounts = {"": PAGE, "model.onnx": workload.model()}
        sites = [(stack.enter_context(serve({**mounts, "package": each})), each) for each in packages]

        def start(origin: str, package: Path, tabs: ExitStack) -> _Contender:
            return _Contender(tabs.enter_context(open_tab(browser, origin)), package, flags, feed)

        def start_alone(origin: str, package: Path) -> _Contender:
            """A tab that is left open goes on compiling, which would slow the other's start."""
            with ExitStack() as tab:
                return start(origin, package, tab)

        rounds = [[start_alone(*site) for site in sites] for _ in range(starts)]
        ours, theirs = (start(*site, stack) for site in sites)
        return Contest(
            workload,
            _latency([ours, theirs], seconds),
            Pairs([[each.created for each in pair] for pair in rounds]),
            Pairs([[each.finished for each in pair] for pair in rounds]),
            difference([ours.outputs.get(name) for name in theirs.outputs], list(theirs.outputs.values())),
            [ours.module, theirs.module],
        )
