"""A repository in a registry, through the OCI distribution API.

Engines exit alike for an absent tag and a broken registry, and cannot list or delete tags, so the tool asks.
"""

import base64
import hashlib
import json
import os
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from datetime import datetime
from email.message import Message
from http.client import HTTPException
from pathlib import Path
from typing import Any

from . import ImageError

_REPOSITORY = re.compile(r"(localhost|[\w.-]+:\d+|[\w-]+(?:\.[\w-]+)+)/([a-z0-9][a-z0-9._/-]*)")
_MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json"
)
_ABSENT = re.compile(rb'"code"\s*:\s*"(MANIFEST_UNKNOWN|NAME_UNKNOWN|NOT_FOUND)"')
_REMEDIES = {
    401: "Log in with `docker login` or `buildah login`.",
    403: "Log in as a user who may do this.",
    405: "The registry must be configured to allow this.",
}
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class _Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def says_absent(self) -> bool:
        """Any web server or proxy can answer 404; only a registry gives these codes."""
        return self.status == 404 and bool(_ABSENT.search(self.body))


class Repository:
    def __init__(self, name: str, plain_http: bool) -> None:
        parts = _REPOSITORY.fullmatch(name)
        if not parts:
            raise ImageError(f"'{name}' must be HOST/NAME in lower case, as in registry.example/team/build.")
        self.name, self._host = name, parts[1]
        self._scheme = "http" if plain_http else "https"
        self._url = f"{self._scheme}://{self._host}/v2/{parts[2]}/"
        self._authorization: str | None = None
        # The engines do not send loopback through a proxy either.
        is_local = re.fullmatch(r"(localhost|127\.[\d.]+)(:\d+)?", self._host)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))

    def digest_of(self, tag: str) -> str | None:
        """None only if the registry itself says that it lacks the tag."""
        reply = self._request("GET", f"manifests/{tag}")
        if reply.says_absent:
            return None
        self._parse(reply)
        return f"sha256:{hashlib.sha256(reply.body).hexdigest()}"

    def tags(self) -> list[str]:
        tags: list[str] = []
        page: str | None = "tags/list"
        while page and not (reply := self._request("GET", page)).says_absent:
            tags += self._parse(reply).get("tags") or []
            link = re.search(r'<[^>?]*(\?[^>]+)>;\s*rel="?next', reply.headers.get("Link", ""))
            page = f"tags/list{link[1]}" if link else None
        return tags

    def created(self, digest: str) -> float:
        """When an image was built, in seconds since the epoch."""
        manifest = self._parse(self._request("GET", f"manifests/{digest}"))
        if manifest.get("manifests"):
            return self.created(manifest["manifests"][0]["digest"])
        stamp = self._parse(self._request("GET", f"blobs/{manifest['config']['digest']}")).get("created", "")
        parts = re.fullmatch(r"(.{19})(\.\d+)?(Z|[+-]\d\d:\d\d)", stamp)
        if not parts:
            raise ImageError(f"{self.name}@{digest} does not say when it was built. Delete it by hand.")
        return datetime.strptime(parts[1] + parts[3], "%Y-%m-%dT%H:%M:%S%z").timestamp() + float(
            parts[2] or 0
        )

    def delete(self, digest: str) -> None:
        self._request("DELETE", f"manifests/{digest}")

    def _parse(self, reply: _Reply) -> dict[str, Any]:
        try:
            content = json.loads(reply.body)
        except ValueError:
            content = None
        if reply.status != 200 or not isinstance(content, dict):
            raise ImageError(f"{self._host} does not answer as a registry does: {reply.body[:100]!r}.")
        return content

    def _request(self, method: str, path: str) -> _Reply:
        reply = self._send(method, self._url + path, self._authorization)
        if reply.status == 401:
            self._authorization = self._answer(reply.headers.get("WWW-Authenticate", ""))
            reply = self._send(method, self._url + path, self._authorization)
        if not reply.says_absent:
            _require_success(reply, f"{method} {self._url}{path}")
        return reply

    def _answer(self, challenge: str) -> str | None:
        login = _stored_login(self._host)
        basic = login and f"Basic {login}"
        if not challenge.lower().startswith("bearer "):
            return basic
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = fields.pop("realm", "")
        if not realm.startswith(("https://", f"{self._scheme}://")):
            raise ImageError(f"{self._host} asks for a login at '{realm}', which is not an HTTPS address.")
        query = urllib.parse.urlencode({key: fields[key] for key in ("service", "scope") if key in fields})
        reply = self._send("GET", f"{realm}{'&' if '?' in realm else '?'}{query}", basic)
        _require_success(reply, f"The login at {realm}")
        grant = self._parse(reply)
        return f"Bearer {grant.get('token') or grant.get('access_token')}"

    def _send(self, method: str, url: str, authorization: str | None) -> _Reply:
        request = urllib.request.Request(url, method=method, headers={"Accept": _MANIFEST_TYPES})
        if authorization:
            # Blobs are redirected to other hosts, which must not see it.
            request.add_unredirected_header("Authorization", authorization)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
                return _Reply(response.status, response.headers, response.read())
        except urllib.error.HTTPError as error:
            with error:
                return _Reply(error.code, error.headers, error.read())
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            remedy = " For a registry without TLS, add --plain-http." if "SSL" in str(cause) else ""
            raise ImageError(f"Cannot reach {urllib.parse.urlsplit(url).netloc}: {cause}.{remedy}") from None


def _require_success(reply: _Reply, action: str) -> None:
    if reply.status >= 300:
        remedy = _REMEDIES.get(reply.status, f"The answer was {reply.body[:200]!r}.")
        raise ImageError(f"{action} failed with status {reply.status}. {remedy}")


def _stored_login(host: str) -> str | None:
    """USER:PASSWORD in base 64, from where `buildah login` and `docker login` keep it."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    files = [
        os.environ.get("REGISTRY_AUTH_FILE"),
        f"{runtime}/containers/auth.json" if runtime else f"/run/containers/{os.getuid()}/auth.json",
        Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "containers/auth.json"),
        Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json"),
    ]
    for file in (Path(file) for file in files if file and os.access(file, os.R_OK)):
        try:
            config = json.loads(file.read_bytes() or "{}")
        except ValueError as error:
            raise ImageError(f"{file} is not valid JSON: {error}.") from None
        if login := config.get("auths", {}).get(host, {}).get("auth"):
            return str(login)
        if helper := config.get("credHelpers", {}).get(host, config.get("credsStore")):
            command = [f"docker-credential-{helper}", "get"]
            answer = subprocess.run(command, input=host.encode(), capture_output=True, check=False)
            if answer.returncode == 0:
                stored = json.loads(answer.stdout)
                return base64.b64encode(f"{stored['Username']}:{stored['Secret']}".encode()).decode()
    return None
