"""npm packages, installed outside the checkout as a user's project would have them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.cache import ZooError, cached_folder
from zoo.process import run_step

PEER_VERSION = "1.31.1"

_BUILD = Path(__file__).parents[2] / "build/web"


def install(folder: Path, manifest: Mapping[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "package.json").write_text(json.dumps({"private": True, "type": "module", **manifest}))
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    run_step(f"Installing npm packages in {folder}", ["npm", "install", f"--prefix={folder}", *options])


def peer() -> Path:
    """The folder of onnxruntime-web."""
    manifest = {"dependencies": {"onnxruntime-web": PEER_VERSION}}
    project = cached_folder(
        "clients/onnxruntime-web", [PEER_VERSION], lambda folder: install(folder, manifest)
    )
    return project / "node_modules/onnxruntime-web"


def tarball() -> Path:
    """What `make web` packed last."""
    packed = list(_BUILD.glob("sardonyx-web-*.tgz"))
    if not packed:
        raise ZooError(f"{_BUILD} holds no package; `make web` makes it.")
    return max(packed, key=lambda path: path.stat().st_mtime)


def install_sardonyx(project: Path, packed: Path) -> Path:
    """The folder of Sardonyx's package, in a new project that depends on it under the peer's name."""
    install(project, {"dependencies": {"onnxruntime-web": f"file:{packed.absolute()}"}})
    return project / "node_modules/onnxruntime-web"


def browser_entry(package: Path) -> str:
    """For a page without a bundler. Of the peer's, it is the one with the smallest `.wasm`."""
    return next(
        name for name in ("dist/ort.wasm.bundle.min.mjs", "dist/ort.min.mjs") if (package / name).exists()
    )
