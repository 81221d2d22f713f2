"""The command line: `python3 -m tools.build_image`. Only results go to standard output."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import ImageError
from .recipe import PROXY_ARGUMENT, TAG, Recipe, snapshot
from .registry import Repository

_ENGINES = ("docker", "buildah")


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Engine:
    def __init__(self, name: str | None, plain_http: bool) -> None:
        choices = [name] if name else _ENGINES
        installed = next(filter(shutil.which, choices), None)
        if installed is None:
            raise ImageError(f"This needs {' or '.join(choices)}, which is not installed.")
        self._name = installed
        # Docker has no such flag: its daemon is told which registries lack TLS.
        self._transport = ["--tls-verify=false"] if plain_http and installed == "buildah" else []

    def pull(self, image: str) -> None:
        self._run("pull", *self._transport, image)

    def push(self, image: str) -> None:
        self._run("push", *self._transport, image)

    def build(self, image: str, recipe: Recipe, arguments: Mapping[str, str]) -> None:
        # Without the layer cache, so that the image is as new as its date says. The label gives each tag a
        # manifest of its own, since a registry deletes all tags of a manifest together.
        flags = ["--pull", "--no-cache", f"--label=build-image.inputs={recipe.tag}"]
        flags += [f"--build-arg={name}={value}" for name, value in arguments.items()]
        self._run("build", f"--file={recipe.containerfile}", f"--tag={image}", *flags, str(recipe.context))

    def _run(self, verb: str, *arguments: str) -> None:
        if status := subprocess.run([self._name, verb, *arguments], stdout=2, check=False).returncode:
            raise ImageError(f"`{self._name} {verb}` failed with status {status}; its messages are above.")


def ensure(
    repository: Repository, engine: Engine, recipe: Recipe, unhashed: Mapping[str, str], push: bool
) -> None:
    image = f"{repository.name}:{recipe.tag}"
    if repository.digest_of(recipe.tag):
        note(f"Hit: pulling {image}.")
        engine.pull(image)
    else:
        note(f"Miss: building {image}.")
        engine.build(image, recipe, {**unhashed, **recipe.arguments})
        if push:
            engine.push(image)
    print(image)


def prune(repository: Repository, current: str, keep: int, dry_run: bool) -> None:
    digests = {tag: digest for tag in repository.tags() if (digest := repository.digest_of(tag))}
    older = [tag for tag in digests if TAG.fullmatch(tag) and tag != current]
    older.sort(key=lambda tag: repository.created(digests[tag]), reverse=True)
    surplus = older[keep:]
    wanted = {digest: tag for tag, digest in digests.items() if tag not in surplus}
    for tag in surplus:
        if digests[tag] in wanted:
            note(f"Keeping {tag}, which is also tagged {wanted[digests[tag]]}.")
            continue
        if not dry_run:
            repository.delete(digests[tag])
        print(f"{repository.name}:{tag}")


def build_argument(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not (equals or name in os.environ):
        raise argparse.ArgumentTypeError(f"'{text}' is neither NAME=VALUE nor a variable of the environment")
    return name, value if equals else os.environ[name]


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 0 or more")
    return int(text)


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    inputs = argparse.ArgumentParser(add_help=False)
    release = Path(__file__).parents[1] / "release"
    inputs.add_argument("--context", type=Path, default=release, help="tools/release by default")
    inputs.add_argument("--file", type=Path, help="the context's Containerfile or Dockerfile by default")
    for flag, meaning in [
        ("--build-arg", "a build argument; part of the tag if the Containerfile declares it"),
        ("--unhashed-arg", "a build argument that leaves the image as it is, such as a mirror"),
    ]:
        inputs.add_argument(
            flag, type=build_argument, action="append", default=[], metavar="NAME[=VALUE]", help=meaning
        )
    remote = argparse.ArgumentParser(add_help=False, parents=[inputs])
    remote.add_argument("repository", help="HOST/NAME, without a tag")
    remote.add_argument("--plain-http", action="store_true", help="the registry has no TLS")

    parser = argparse.ArgumentParser("python3 -m tools.build_image", description="A cached build image.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("tag", parents=[inputs], help="print the tag of the inputs")
    command = commands.add_parser("ensure", parents=[remote], help="pull, or build and push; print the name")
    command.add_argument("--engine", choices=_ENGINES, help="the first that is installed by default")
    command.add_argument("--no-push", action="store_true", help="keep a built image on this machine")
    command = commands.add_parser("prune", parents=[remote], help="delete old tags; print their names")
    command.add_argument("--keep", type=count, required=True, help="how many to keep beside the current one")
    command.add_argument("--dry-run", action="store_true", help="only print them")
    return parser.parse_args(words)


def run(options: argparse.Namespace, scratch: Path) -> None:
    arguments, unhashed = dict(options.build_arg), dict(options.unhashed_arg)
    recipe = snapshot(options.context, options.file, arguments, scratch)
    for name in sorted(arguments.keys() - recipe.arguments.keys()):
        if PROXY_ARGUMENT.fullmatch(name):
            unhashed[name] = arguments[name]
        else:
            note(f"Leaving out the build argument {name}, which the Containerfile does not declare.")
    if options.command == "tag":
        print(recipe.tag)
        return
    repository = Repository(options.repository, options.plain_http)
    if options.command == "prune":
        prune(repository, recipe.tag, options.keep, options.dry_run)
    else:
        ensure(repository, Engine(options.engine, options.plain_http), recipe, unhashed, not options.no_push)


def main(words: Sequence[str] | None = None) -> int:
    options = parse(words)
    try:
        with tempfile.TemporaryDirectory(prefix="build-image-") as scratch:
            if Path(scratch).resolve().is_relative_to(options.context.resolve()):
                raise ImageError("The context holds the folder for temporary files. Set TMPDIR to another.")
            run(options, Path(scratch))
    except (ImageError, OSError) as error:
        note(f"Error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
