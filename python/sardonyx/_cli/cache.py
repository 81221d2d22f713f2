"""`sardonyx cache`."""

import enum
from pathlib import Path
from typing import Annotated

import typer

from sardonyx import _native
from sardonyx._cli import arguments, terminal, units


class Action(enum.Enum):
    LIST = "list"
    CLEAR = "clear"


def cache(
    action: Annotated[Action, typer.Argument(help="What to do.")] = Action.LIST,
    named: Annotated[
        Path | None, typer.Option("--dir", help="The cache's folder. The default is SARDONYX_CACHE_DIR.")
    ] = None,
    as_json: arguments.Json = False,
) -> None:
    """List the cache of compiled models, or clear it."""
    options = _native.Options()
    if named is not None:
        options.config = {"session.cache_dir": str(named)}
    folder = _native.cache_folder(options)
    if not folder:
        raise terminal.CommandError("No cache is named. Set SARDONYX_CACHE_DIR, or give --dir.")
    limit, entries = _native.list_cache(options)
    total = sum(entry["bytes"] for entry in entries)
    if action is Action.CLEAR:
        _native.clear_cache(options)

    if as_json:
        key = "removed" if action is Action.CLEAR else "entries"
        terminal.show_json({"folder": folder, "bytes": total, "limit_bytes": limit, key: entries})
    elif action is Action.CLEAR:
        terminal.say(f"Removed {units.size(total)} from {folder}.")
    else:
        rows = [
            (each["label"] or each["name"], units.size(each["bytes"]), _ago(each["seconds_unused"]))
            for each in entries
            if not each["name"].endswith((".digest", ".locations"))  # These only lead to the models.
        ]
        if rows:
            terminal.show_table("Cache", ["Entry", "Size", "Last used"], rows)
        terminal.say(f"{folder} holds {units.size(total)} of at most {units.size(limit)}.")


def _ago(seconds: float) -> str:
    for length, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= length:
            return f"{units.count(int(seconds // length), unit)} ago"
    return "just now"
