"""The docker path and a registry's possible answers, with a mock of each. No Docker daemon takes part."""

import base64
import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

MANIFEST = (200, {}, {"schemaVersion": 2})
ABSENT = (404, {}, {"errors": [{"code": "MANIFEST_UNKNOWN"}]})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.answer(self)
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """Replies with what its `answer` gives for a request: a status, headers and a body."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def docker(program, tmp_path):
    """Gives the command lines of the mock so far. It fails the verb that $FAILING names."""
    log = tmp_path / "docker.log"
    log.touch()
    program("docker", f'(printf \'%s\\t\' "$@"; echo) >>\'{log}\'; echo noise; test "$1" != "$FAILING"')
    return lambda: [line.split("\t")[:-1] for line in log.read_text().splitlines()]


@pytest.fixture
def ensure(tool, server, docker):  # noqa: ARG001
    return lambda *flags, status=0: tool(
        "ensure", f"{server.host}/a/b", "--plain-http", *flags, status=status
    )


def test_a_hit_pulls(server, docker, ensure, tool):
    server.answer = lambda _: MANIFEST
    (image,) = ensure().lines
    assert image == f"{server.host}/a/b:{tool('tag').lines[0]}"
    assert docker() == [["pull", image]]


def test_a_miss_builds_and_pushes(server, docker, ensure):
    server.answer = lambda _: ABSENT
    flags = [
        "--build-arg=FLAVOUR=$(a b)",
        "--build-arg=UNUSED=1",
        "--build-arg=no_proxy=x",
        "--unhashed-arg=M=m",
    ]
    (image,) = ensure(*flags).lines
    build, push = docker()
    assert (build[0], push) == ("build", ["push", image])
    assert f"--tag={image}" in build
    passed = {word.removeprefix("--build-arg=") for word in build if word.startswith("--build-arg")}
    assert passed == {"FLAVOUR=$(a b)", "no_proxy=x", "M=m"}
    ensure("--no-push")
    assert [words[0] for words in docker()[2:]] == ["build"]


@pytest.mark.parametrize(
    ("reply", "verbs"), [(MANIFEST, ["pull"]), (ABSENT, ["build"]), (ABSENT, ["build", "push"])]
)
def test_a_failing_engine_stops_the_tool(server, docker, ensure, monkeypatch, reply, verbs):
    server.answer = lambda _: reply
    monkeypatch.setenv("FAILING", verbs[-1])
    outcome = ensure(status=1)
    assert f"`docker {verbs[-1]}` failed" in outcome.err
    assert (outcome.lines, [words[0] for words in docker()]) == ([], verbs)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {}, b""), "status 401. Log in"),
        ((403, {}, b""), "status 403"),
        ((429, {}, b"slow down"), "slow down"),
        ((503, {}, ABSENT[2]), "status 503"),
        ((404, {}, b"<h1>Not Found</h1>"), "status 404"),
        ((200, {}, b"<h1>Welcome</h1>"), "does not answer as a registry does"),
    ],
)
def test_no_other_answer_is_a_miss(server, docker, ensure, reply, message):
    server.answer = lambda _: reply
    assert message in ensure(status=1).err
    assert docker() == []


def test_an_unreachable_registry_is_no_miss(tool, docker):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        outcome = tool("ensure", f"127.0.0.1:{deaf.getsockname()[1]}/a", "--plain-http", status=1)
    assert "Cannot reach 127.0.0.1" in outcome.err
    assert docker() == []


@pytest.mark.parametrize("name", ["build", "team/build", "localhost/build:tag", "localhost/Build"])
def test_a_repository_names_its_host(tool, name):
    assert "must be HOST/NAME" in tool("ensure", name, status=1).err


@pytest.mark.parametrize("store", ["file", "helper"])
def test_a_stored_login_is_traded_for_a_token(server, ensure, home, program, store):
    login = base64.b64encode(b"user:word").decode()
    challenge = f'Bearer realm="http://{server.host}/token",service="s",scope="repository:a/b:pull"'

    def answer(request):
        if request.path == "/token?service=s&scope=repository%3Aa%2Fb%3Apull":
            return (
                (200, {}, {"token": "t"})
                if request.headers["Authorization"] == f"Basic {login}"
                else (401, {}, b"")
            )
        return (
            MANIFEST
            if request.headers["Authorization"] == "Bearer t"
            else (401, {"WWW-Authenticate": challenge}, b"")
        )

    server.answer = answer
    assert "Log in" in ensure(status=1).err
    program("docker-credential-mock", """echo '{"Username": "user", "Secret": "word"}'""")
    config = {"auths": {server.host: {"auth": login}}} if store == "file" else {"credsStore": "mock"}
    (home / ".docker").mkdir()
    (home / ".docker/config.json").write_text(json.dumps(config))
    assert "Hit" in ensure().err


def test_pruning_reads_pages_indexes_and_time_zones(server, tool):
    dates = {"a": "2024-01-01T12:00:00.123456789+05:00", "b": "2024-01-01T08:00:00Z"}
    tags = {name: f"inputs-{name * 40}" for name in dates}
    pages = {
        "tags/list": (200, {"Link": '</v2/r/tags/list?last=b>; rel="next"'}, {"tags": [tags["b"]]}),
        "tags/list?last=b": (200, {}, {"tags": [tags["a"]]}),
    }
    for name, date in dates.items():
        index = json.dumps({"manifests": [{"digest": name}]}).encode()
        for reference in (tags[name], f"sha256:{hashlib.sha256(index).hexdigest()}"):
            pages[f"manifests/{reference}"] = (200, {}, index)
        pages[f"manifests/{name}"] = (200, {}, {"config": {"digest": name}})
        pages[f"blobs/{name}"] = (200, {}, {"created": date})
    server.answer = lambda request: pages[request.path.removeprefix("/v2/r/")]
    outcome = tool("prune", f"{server.host}/r", "--plain-http", "--keep=1", "--dry-run")
    assert outcome.lines == [f"{server.host}/r:{tags['a']}"]
