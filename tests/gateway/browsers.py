"""One tab of Chromium or of Firefox, with real keys, clicks and touches.

Playwright drives only its own build of Firefox, so a stock one is driven by WebDriver BiDi.
"""

import contextlib
import itertools
import json
import os
import re
import shutil
import time

import pytest
from playwright.sync_api import Error, sync_playwright
from websockets.sync.client import connect

from benchmarks.common import eventually
from phrasebar.cli.local.processes import child, wait_for_line

DESKTOP, PHONE, SIDEWAYS = (1080, 700), (390, 664), (750, 340)


class Tab:
    def until(self, expression, wanted=True):
        with contextlib.suppress(TimeoutError):
            eventually(lambda: self.js(expression) == wanted, 20, 0.01)
        assert (found := self.js(expression)) == wanted, f"{expression} is {found}, not {wanted}"

    def box(self, selector):
        return self.js(f"document.querySelector({selector!r}).getBoundingClientRect()")

    def centre(self, selector):
        box = self.box(selector)
        return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)

    def tap(self, selector):
        self.touch((0, self.centre(selector)), (0, None))


class Chromium(Tab):
    def __init__(self, stack, _):
        chromium = stack.enter_context(sync_playwright()).chromium
        path = shutil.which("chromium") or shutil.which("google-chrome")
        try:
            browser = chromium.launch(
                executable_path=path, args=["--disable-background-networking"]
            )
        except Error:
            pytest.skip("Chromium is not installed")
        self.page = stack.enter_context(browser).new_context(has_touch=True).new_page()
        self.devtools = self.page.context.new_cdp_session(self.page)
        self._fingers = {}

    def go(self, url):
        self.page.goto(url)

    def resize(self, size):
        self.page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))

    def js(self, expression):
        return json.loads(self.page.evaluate(_as_json(expression)))

    def type(self, text, milliseconds=0):
        self.page.keyboard.type(text, delay=milliseconds)

    def press(self, *chords):
        for chord in chords:
            self.page.keyboard.press(chord)

    def click(self, selector, times=1):
        self.page.mouse.move(*self.centre(selector))
        for count in range(1, times + 1):
            time.sleep(0.1 * (count > 1))
            self.page.mouse.down(click_count=count)
            self.page.mouse.up(click_count=count)

    def touch(self, *moves):
        """Each move is a finger, and where it lands or None as it lifts."""
        for finger, place in moves:
            if place:
                self._fingers[finger] = {"id": finger, "x": place[0], "y": place[1]}
            points = list(self._fingers.values()) if place else [self._fingers.pop(finger)]
            event = {"type": "touchStart" if place else "touchEnd", "touchPoints": points}
            self.devtools.send("Input.dispatchTouchEvent", event)

    def compose(self, *stages):
        for text in stages:
            selection = {"selectionStart": len(text), "selectionEnd": len(text)}
            self.devtools.send("Input.imeSetComposition", {"text": text} | selection)

    def commit(self, text):
        self.devtools.send("Input.insertText", {"text": text})


class Firefox(Tab):
    _KEYS = {  # noqa: RUF012
        "Backspace": "\ue003", "Tab": "\ue004", "Enter": "\ue006", "Shift": "\ue008",
        "Control": "\ue009", "Alt": "\ue00a", "Escape": "\ue00c", "End": "\ue010",
        "Home": "\ue011", "ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014",
        "ArrowDown": "\ue015", "Delete": "\ue017", "Digit1": "1", "\n": "\ue006",
    }  # fmt: skip

    def __init__(self, stack, folder):
        if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
            pytest.skip("Firefox is not installed")
        command = ["env", f"HOME={folder}", "MOZ_DISABLE_NONLOCAL_CONNECTIONS=1", path]
        command += ["--headless", "--profile", os.fspath(folder), "--remote-debugging-port=0"]
        process = stack.enter_context(child(command, log := folder / "firefox.log"))
        line = wait_for_line(process, log, lambda line: "BiDi listening" in line)
        url = re.search(r"ws://\S+", line)[0] + "/session"
        self._socket = stack.enter_context(connect(url, proxy=None, max_size=None))
        self._ids = itertools.count()
        self._send("session.new", capabilities={})
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def go(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def resize(self, size):
        viewport = dict(zip(("width", "height"), size, strict=True))
        self._send("browsingContext.setViewport", context=self._context, viewport=viewport)

    def js(self, expression):
        target, source = {"context": self._context}, _as_json(expression)
        done = self._send("script.evaluate", expression=source, target=target, awaitPromise=True)
        assert done["type"] == "success", done["exceptionDetails"]["text"]
        return json.loads(done["result"]["value"])

    def type(self, text, milliseconds=0):
        self._keys([[key] for key in text], milliseconds)

    def press(self, *chords):
        self._keys([chord.split("+") for chord in chords], 0)

    def click(self, selector, times=1):
        click = [*_landing(self.centre(selector)), _LIFT]
        self._pointer("mouse", "mouse", click + [_pause(100), *click[1:]] * (times - 1))

    def touch(self, *moves):
        for finger, place in moves:
            self._pointer(f"finger {finger}", "touch", _landing(place) if place else [_LIFT])

    def _keys(self, chords, milliseconds):
        actions = []
        for chord in chords:
            keys = [self._KEYS.get(key, key) for key in chord]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in reversed(keys)]
            actions += [_pause(milliseconds)] * bool(milliseconds)
        self._perform(type="key", id="keys", actions=actions)

    def _pointer(self, name, kind, actions):
        self._perform(type="pointer", id=name, parameters={"pointerType": kind}, actions=actions)

    def _perform(self, **source):
        self._send("input.performActions", context=self._context, actions=[source])

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        reply = json.loads(self._socket.recv(60))
        assert reply["type"] == "success", reply
        return reply["result"]


_LIFT = {"type": "pointerUp", "button": 0}


def _landing(place):
    move = {"type": "pointerMove", "x": place[0], "y": place[1], "duration": 0}
    return [move, {"type": "pointerDown", "button": 0}]


def _pause(milliseconds):
    return {"type": "pause", "duration": milliseconds}


def _as_json(expression):
    return f"(async () => JSON.stringify((await ({expression})) ?? null))()"
