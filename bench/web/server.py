"""A web server on loopback for files and folders that lie anywhere."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ISOLATION = {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}


@contextlib.contextmanager
def serve(mounts: Mapping[str, Path], headers: Mapping[str, str] = ISOLATION) -> Iterator[str]:
    """Serves each file or folder under its name, and the one named "" at the root. Yields the origin."""

    class Handler(SimpleHTTPRequestHandler):
        extensions_map = SimpleHTTPRequestHandler.extensions_map | _TYPES

        def translate_path(self, path: str) -> str:
            # The base class drops the query and every "..".
            parts = Path(super().translate_path(path)).relative_to(self.directory).parts
            if parts and parts[0] in mounts:
                return str(mounts[parts[0]].joinpath(*parts[1:]))
            return str(mounts[""].joinpath(*parts))

        def end_headers(self) -> None:
            for name, value in headers.items():
                self.send_header(name, value)
            super().end_headers()

        def copyfile(self, source: Any, _: Any) -> None:
            # The kernel copies, so that the server takes little time from the page that is being timed.
            with contextlib.suppress(ConnectionError):
                self.connection.sendfile(source)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
