"""buildah against docker-registry on loopback. `make test-build-image` runs these."""

import contextlib
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from tools.build_image.registry import Repository

pytestmark = pytest.mark.heavy

# The bcrypt hash of "word".
USERS = "user:$2b$04$UJRHRC7F8ElNazWrjcvGmueZ4h4u5vAxBzwG0.jgD.mcps/1d9HIO\n"


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


@pytest.fixture(autouse=True)
def daemonless(tmp_path, monkeypatch):
    for name in ("buildah", "docker-registry"):
        assert shutil.which(name), f"{name} is missing: run `make test-build-image`."
    storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{tmp_path}/images"\nrunroot = "{tmp_path}/run"\n'
    (tmp_path / "storage.conf").write_text(storage)
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(tmp_path / "storage.conf"))
    monkeypatch.setenv("BUILDAH_ISOLATION", "chroot")


@pytest.fixture
def start_registry(tmp_path):
    """Starts a registry on a free port, and gives the name of a repository in it."""

    def start(storage=None, **sections):
        storage = {"filesystem": {"rootdirectory": str(tmp_path / "registry")}, **(storage or {})}
        config = {"version": "0.1", "http": {"addr": "127.0.0.1:0"}, "storage": storage, **sections}
        (tmp_path / "registry.yml").write_text(json.dumps(config))
        log = tmp_path / "registry.log"
        with log.open("w") as file:
            command = ["docker-registry", "serve", tmp_path / "registry.yml"]
            process = running.enter_context(subprocess.Popen(command, stdout=file, stderr=file))
        running.callback(process.kill)
        deadline = time.monotonic() + 60
        while not (address := re.search(r'listening on ([\d.:]+)"', log.read_text())):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return f"{address[1]}/team/build"

    with contextlib.ExitStack() as running:
        yield start


@pytest.fixture
def ensure(tool):
    """Runs as on a new machine, and gives "Hit", "Miss" or an error, and the image."""

    def run(repository, *flags, status=0):
        buildah("rm", "--all")
        buildah("rmi", "--all", "--force")
        outcome = tool("ensure", repository, "--engine=buildah", "--plain-http", *flags, status=status)
        return (
            outcome.err
            if status
            else (re.search(r"^(Hit|Miss):", outcome.err, re.MULTILINE)[1], *outcome.lines)
        )

    return run


def files_in(image):
    root = Path(buildah("mount", buildah("from", "--pull-never", image)))
    return {file.name: file.read_text() for file in root.iterdir() if file.name != "Containerfile"}


def test_a_miss_a_hit_and_a_miss_after_one_changed_byte(start_registry, ensure, context):
    repository = start_registry()
    verdict, first = ensure(repository)
    assert (verdict, files_in(first)) == ("Miss", {"payload": "version 1"})
    assert ensure(repository) == ("Hit", first)
    assert files_in(first) == {"payload": "version 1"}

    (context / "payload").write_text("version 2")
    verdict, second = ensure(repository)
    assert (verdict, files_in(second)) == ("Miss", {"payload": "version 2"})
    assert {f"{repository}:{tag}" for tag in Repository(repository, True).tags()} == {first, second}


def test_build_arguments_and_ignored_files(start_registry, ensure, context):
    repository = start_registry()
    (context / ".containerignore").write_text("*.log")
    (context / "build.log").write_text("one")
    _, image = ensure(repository, "--build-arg=FLAVOUR=salted")
    (context / "build.log").write_text("two")
    assert ensure(repository, "--build-arg=FLAVOUR=salted", "--build-arg=JOB=7") == ("Hit", image)
    assert files_in(image) == {"payload": "version 1"}
    assert (
        json.loads(buildah("inspect", "--type=image", image))["OCIv1"]["config"]["Labels"]["flavour"]
        == "salted"
    )
    assert ensure(repository, "--build-arg=FLAVOUR=sweet")[0] == "Miss"


def test_pruning_keeps_the_current_the_newest_and_the_named(start_registry, ensure, tool, context):
    repository = start_registry({"delete": {"enabled": True}})

    def prune(*flags):
        return tool("prune", repository, "--plain-http", *flags).lines

    assert prune("--keep=0") == []
    images = []
    for version in range(5):
        (context / "payload").write_text(str(version))
        images.append(ensure(repository)[1])
        if version == 1:
            ensure(repository)
            buildah("push", "--tls-verify=false", images[1], f"{repository}:release")
    (context / "payload").write_text("0")

    assert prune("--keep=1", "--dry-run") == prune("--keep=1") == [images[3], images[2]]
    left = {f"{repository}:{tag}" for tag in Repository(repository, True).tags()}
    assert left == {images[0], images[1], images[4], f"{repository}:release"}
    assert ensure(repository) == ("Hit", images[0])
    (context / "payload").write_text("2")
    assert ensure(repository) == ("Miss", images[2])


def test_a_registry_that_refuses_is_an_error(start_registry, ensure, tool, tmp_path):
    (tmp_path / "users").write_text(USERS)
    repository = start_registry(auth={"htpasswd": {"realm": "test", "path": str(tmp_path / "users")}})
    assert "add --plain-http" in tool("ensure", repository, "--engine=buildah", status=1).err
    assert "status 401. Log in" in ensure(repository, status=1)
    assert buildah("images", "--quiet") == ""

    buildah("login", "--tls-verify=false", "--username=user", "--password=word", repository.split("/")[0])
    assert ensure(repository, "--build-arg=FLAVOUR=old")[0] == "Miss"
    assert "status 405" in tool("prune", repository, "--plain-http", "--keep=0", status=1).err


def test_a_refused_push_is_an_error(start_registry, ensure):
    repository = start_registry({"maintenance": {"readonly": {"enabled": True}}})
    assert "`buildah push` failed" in ensure(repository, status=1)
    assert ensure(repository, "--no-push")[0] == "Miss"
