"""Times single operators on Sardonyx and ONNX Runtime, in Markdown. `make bench-operators` calls this."""

import argparse
import dataclasses
import re
import sys

from operators.report import SLOW, markdown
from operators.sweep import DEFAULT_SECONDS, select, sweep
from sardonyx._cli import arguments, terminal
from sardonyx._measure.runtimes import ONNXRUNTIME


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m operators", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="REGEX", help="found in a line of --list (default: all cases)")
    add("--threads", default="1,2", metavar="N,N", help="thread counts (default: 1,2)")
    add("--seconds", type=float, default=DEFAULT_SECONDS, help="timing of each case (default: %(default)s)")
    add("--all", action="store_true", help=f"give every case a row, and not only those {SLOW}x slower")
    add("--list", action="store_true", help="name the cases, and time nothing")
    add("--json", action="store_true", help="print JSON in place of tables")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    counts = arguments.thread_counts(options.threads)
    arguments.require_positive(options.seconds, "--seconds")
    try:
        selected = select(options.patterns)
    except re.error as error:
        raise terminal.CommandError(f"{error.pattern!r} is no regular expression: {error}.") from None
    if not selected:
        raise terminal.CommandError("No case matches. `--list` names them all.")
    if options.list:
        print("\n".join(f"{family}: {case}" for family, case in selected))
        return 0

    arguments.require_package(ONNXRUNTIME, "The sweep")
    with terminal.progress("Timing single operators") as report:
        timings = sweep(counts, options.patterns, seconds=options.seconds, report=report)
    if options.json:
        terminal.show_json([dataclasses.asdict(each) for each in timings])
    else:
        print(markdown(timings, listed_from=0 if options.all else SLOW), end="")
    return 1 if any(each.problem for each in timings) else 0


if __name__ == "__main__":
    sys.exit(terminal.report_failure(main))
