"""examples/web, as `make demo-web` serves it."""

import re

import pytest
from playwright.sync_api import expect

from web_support import ROOT, serving

MODEL = "**/model_quantized.onnx"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def url():
    with serving(ROOT / "examples/web/serve") as url:
        yield url


def best(page):
    return page.get_by_role("listitem").first


def test_it_searches_as_the_user_types(url, open_page):
    tab = open_page(url)
    page = tab.page
    expect(best(page)).to_contain_text("Caching results")
    expect(page.get_by_role("progressbar")).to_be_hidden()
    expect(page.locator("#latency")).to_have_text(re.compile(r"^\d+\.\d ms$"))
    assert page.evaluate("crossOriginIsolated")
    assert (int(page.locator("#threads").inner_text()) > 1) == page.evaluate(
        "navigator.hardwareConcurrency > 1"
    )

    # The keyboard alone will do, and Enter leaves the page as it is.
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type("how do I keep my plants alive?\n")
    expect(page.get_by_role("status")).to_have_text("Nearest to “how do I keep my plants alive?”")
    expect(best(page)).to_contain_text("Water the ferns")
    scores = [float(text) for text in page.locator(".score").all_inner_texts()]
    assert len(scores) == 8
    assert scores == sorted(scores, reverse=True)

    page.get_by_role("searchbox").fill("  ")
    expect(page.get_by_role("status")).to_have_text("Type to rank these sentences.")
    assert page.locator(".score").all_inner_texts() == [""] * 8
    assert not tab.log


def test_any_text_stays_text_and_fits_a_phone(url, open_page):
    page = open_page(url, viewport={"width": 320, "height": 640}).page
    for query in ("<img src=x><b>bread</b> &amp;", "x" * 300, "planets " * 2000, "🪐 行星 \ud7a3"):
        page.get_by_role("searchbox").fill(query)
        expect(page.get_by_role("status")).to_have_text(f"Nearest to “{query.strip()}”")
        expect(page.get_by_role("listitem")).to_have_count(8)
        assert page.locator("img, b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_it_shows_progress_while_the_model_loads(url, open_page):
    def slow_down(page):
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        conditions = {"offline": False, "latency": 0, "downloadThroughput": 8e6, "uploadThroughput": -1}
        network.send("Network.emulateNetworkConditions", conditions)

    page = open_page(url, prepare=slow_down).page
    expect(page.get_by_role("progressbar", name="Downloading")).to_have_attribute(
        "value", re.compile(r"^0\.\d")
    )
    page.get_by_role("searchbox").fill("astronomy")
    expect(best(page)).to_contain_text("Jupiter")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda route: route.fulfill(status=503), "503"),
        (lambda route: route.abort(), "could not be reached"),
        (lambda route: route.fulfill(body="not a model"), "ONNX"),
    ],
    ids=["refused", "unreachable", "damaged"],
)
def test_a_failed_load_says_why_and_can_be_tried_again(url, open_page, fault, reason):
    page = open_page(url, prepare=lambda page: page.route(MODEL, fault)).page
    expect(page.get_by_role("alert")).to_contain_text(reason)
    expect(page.get_by_role("progressbar")).to_be_hidden()

    page.unroute(MODEL)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(best(page)).to_contain_text("Caching results")
    expect(page.get_by_role("alert")).to_be_hidden()
