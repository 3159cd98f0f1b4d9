import re
import shutil
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import Error, expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.common import eventually
from phrasebar.cli.local.processes import PHRASEBAR, child, wait_for_line
from phrasebar.policy.presets import PRESETS
from tests.support import stored_events

expect.set_options(timeout=20_000)


@pytest.fixture
def bridge(server, redis, tmp_path, stack):
    command = [
        *PHRASEBAR,
        "keyboard",
        "--server",
        server.address,
        "--web-port",
        "0",
        "--swap-redis",
        redis.address,
    ]
    process = stack.enter_context(child(command, log := tmp_path / "keyboard.log"))
    line = wait_for_line(process, log, lambda line: "http://" in line)
    return process, re.search(r"http://\S+", line)[0]


@pytest.fixture
def url(bridge):
    return bridge[1]


@pytest.fixture
def browser(stack):
    chromium = stack.enter_context(sync_playwright()).chromium
    try:
        path = shutil.which("chromium") or shutil.which("google-chrome")
        return stack.enter_context(
            chromium.launch(executable_path=path, args=["--disable-background-networking"])
        )
    except Error:
        pytest.skip("Chromium is not installed")


def first_word(page, slot):
    return page.locator(f'.slot[data-slot="{slot}"] button').first


def settled(page, text):
    expect(page.get_by_label("Your text")).to_have_value(text)
    expect(page.locator("#bar")).to_have_attribute("aria-busy", "false")


def test_typing_accepting_reporting_and_swapping(browser, url, store):
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
    page.goto(url)
    expect(page.locator("#policy")).to_have_text(PRESETS["default"].version)
    page.keyboard.type("The food was delici")
    settled(page, "The food was delici")
    page.get_by_role("button", name="Accept delicious", exact=True).click()
    settled(page, "The food was delicious")
    expect(page.locator("#mirror [data-slot]")).to_have_text("delicious")
    expect(page.locator("#spoken")).to_contain_text("1: ")
    expect(page.locator("#propensities tr")).to_have_count(3)

    page.keyboard.press("Alt+Digit1")
    expect(page.get_by_label("Your text")).not_to_have_value("The food was delicious")
    page.keyboard.press("Backspace")
    settled(page, "The food was delicious")
    eventually(lambda: any(event.words_accepted == 1 for event in stored_events(store)))

    page.get_by_role("button", name="Swap to keystrokes").click()
    eventually(
        lambda: (
            page.keyboard.type(" ")
            or page.locator("#policy").inner_text() == PRESETS["keystrokes"].version
        )
    )

    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type(markup := "<img src=x onerror=alert(1)><b>👍🏽</b>")
    settled(page, markup)
    expect(page.locator("#mirror")).to_have_text(markup)
    assert (page.locator("#mirror img, #mirror b").count(), problems) == (0, [])


def test_touch_and_editing_mid_text_on_a_phone(browser, url):
    page = browser.new_page(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    page.goto(url)
    expect(first_word(page, 0)).to_be_visible()
    for key in ("Shift", "a", "Space", "h", "o", "n", "Space", "x"):
        page.locator("#keys").get_by_role(
            "button", name=re.compile(f"^{key}$", re.IGNORECASE)
        ).tap()
    settled(page, "A hon x")
    for _ in range(2):
        page.keyboard.press("ArrowLeft")
    expect(first_word(page, 0)).to_have_text("honest")
    first_word(page, 0).tap()
    settled(page, "A honest x")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_other_origins_and_hosts_are_refused(url):
    socket = url.replace("http", "ws") + "socket"
    with connect(socket, origin=url.rstrip("/"), proxy=None) as own:
        assert "slots" in own.recv(10)
    for origin in (None, "http://example.com"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(socket, origin=origin, proxy=None).recv(10)
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(urllib.request.Request(url, headers={"Host": "example.com"}))


def test_sigterm_sends_the_last_outcomes(bridge, url, store):
    with connect(url.replace("http", "ws") + "socket", origin=url.rstrip("/"), proxy=None) as tab:
        eventually(lambda: '"current": true' in tab.recv(10))
        bridge[0].terminate()
    assert (bridge[0].wait(30), len(stored_events(store))) == (0, 1)
