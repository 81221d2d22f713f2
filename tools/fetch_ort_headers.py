"""fetch_ort_headers.py FOLDER: puts ONNX Runtime's official headers, which tests compile against, in FOLDER.

Its wheel has none, so they come from conda-forge's package, through a conda client that pip can install.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.package_streaming import download_and_extract

# The headers are the same on every platform.
_PLATFORM = "linux-64"
_PACKAGE = "onnxruntime-cpp >=1.24 *cpu"


async def fetch(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        client, package = rattler.Client.default_client(), Path(scratch, "package")
        gateway = rattler.Gateway(cache_dir=Path(scratch, "index"), client=client)
        found = await gateway.query(["conda-forge"], [_PLATFORM], [_PACKAGE], recursive=False)
        newest = max((record for records in found for record in records), key=lambda record: record.version)
        await download_and_extract(client, newest.url, package, newest.sha256)
        (package / "include").rename(folder)


if __name__ == "__main__":
    try:
        asyncio.run(fetch(Path(sys.argv[1])))
    except Exception as error:  # noqa: BLE001 - rattler's errors have no common base.
        sys.exit(f"Cannot fetch ONNX Runtime's headers from conda-forge: {error}")
