"""Fills the cache with models and their inputs, and prints the models' paths."""

import argparse
import sys

from zoo import GROUPS, WORKLOADS, Workload
from zoo.cache import ZooError


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m zoo", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a workload")
    parser.add_argument(
        "--group",
        action="append",
        default=[],
        choices=GROUPS,
        help="; ".join(f"{group}: {meaning}" for group, meaning in GROUPS.items()),
    )
    parser.add_argument("--list", action="store_true", help="describe the workloads and fetch nothing")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in WORKLOADS]:
        parser.error(f"no workload is named {', '.join(unknown)}; --list shows the names")
    if not (arguments.names or arguments.group or arguments.list):
        parser.error("give a NAME, --group or --list")
    return arguments


def select(names: list[str], groups: list[str]) -> list[Workload]:
    members = [name for name, workload in WORKLOADS.items() if workload.groups.intersection(groups)]
    return [WORKLOADS[name] for name in dict.fromkeys(names + members) or WORKLOADS]


def main() -> int:
    arguments = parse_arguments()
    workloads = select(arguments.names, arguments.group)
    width = max(len(workload.name) for workload in workloads)
    failed = False
    for workload in workloads:
        if arguments.list:
            print(f"{workload.name:{width}}  {workload.title}  [{', '.join(sorted(workload.groups))}]")
            continue
        try:
            path = workload.model()
            workload.feeds()
        except ZooError as error:
            print(f"{workload.name}: {error}", file=sys.stderr)
            failed = True
        else:
            print(f"{workload.name:{width}}  {path}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
