"""The package, installed from its tarball outside the checkout, and a browser to run it in."""

import functools
from contextlib import ExitStack
from pathlib import Path

import pytest

from web import packages
from web.chromium import chromium
from web.server import serve
from web.tab import PAGE
from web_support import ROOT, Runtime, Site, visit

CDN_HEADERS = {"Access-Control-Allow-Origin": "*", "Cross-Origin-Resource-Policy": "cross-origin"}


def pytest_addoption(parser):
    parser.addoption("--package", type=Path, help="The tarball to test; by default, what `make web` packed.")


@pytest.fixture(scope="session")
def tarball(request):
    return (request.config.getoption("--package") or packages.tarball()).absolute()


@pytest.fixture(scope="session")
def project(tarball, tmp_path_factory):
    """A user's project, in which the package stands in for onnxruntime-web."""
    folder = tmp_path_factory.mktemp("project")
    packages.install_sardonyx(folder, tarball)
    return folder


@pytest.fixture(scope="session")
def package(project):
    return project / "node_modules/onnxruntime-web"


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def site(package, tmp_path_factory):
    files = tmp_path_factory.mktemp("files")
    mounts = {"": PAGE, "tests": ROOT / "tests", "bench": ROOT / "bench", "package": package, "files": files}
    with serve(mounts) as isolated, serve(mounts, CDN_HEADERS) as plain:
        yield Site(isolated, plain, f"/package/{packages.browser_entry(package)}", files)


@pytest.fixture
def open_page(browser):
    with ExitStack() as pages:
        yield lambda url, **options: pages.enter_context(visit(browser, url, **options))


@pytest.fixture
def start(site, open_page):
    """Starts the package in a new page, or in a worker of that page. Other arguments go to `env.wasm`."""

    def runtime(isolated=True, in_worker=False, **flags):
        tab = open_page(site.isolated if isolated else site.plain)
        return Runtime(tab, site.entry, in_worker=in_worker, **flags)

    return runtime


@pytest.fixture(scope="module")
def lasting(browser, site):
    """Like `start`, but the tests of a file share the page of each setting."""
    with ExitStack() as pages:
        yield functools.cache(
            lambda **flags: Runtime(pages.enter_context(visit(browser, site.isolated)), site.entry, **flags)
        )
