"""Both pages, and the JavaScript client under them, in real browsers."""

import contextlib
import functools
import json
import re
import signal
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.common import eventually
from phrasebar.cli.local.processes import free_port
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.presets import PRESETS
from phrasebar.store.registry_io import read_registry
from tests.gateway.browsers import DESKTOP, PHONE, SIDEWAYS, Chromium, Firefox
from tests.gateway.pages import (
    FIRST,
    GHOST,
    STATUS,
    TEXT,
    accepted,
    key,
    offer,
    settled,
    ticket_id,
    visit,
    write,
)
from tests.gateway.proxy import slow_proxy
from tests.support import ROOT, archived

chromium_only = pytest.mark.parametrize("tab", [Chromium], indirect=True)


@pytest.fixture(scope="module")
def site(backend):
    backend.publish(REFERENCE)  # six words in every phrase
    with backend.keyboard(free_port(), "--phone", "127.0.0.2") as site:
        yield site


@pytest.fixture(scope="module")
def browsers(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda kind: kind(stack, tmp_path_factory.mktemp("profile")))


@pytest.fixture(params=[Chromium, Firefox])
def tab(request, browsers, site):
    yield (tab := browsers(request.param))
    assert tab.js("globalThis.problems ?? []") == []
    tab.js("location.protocol === 'http:' && localStorage.clear()")


def test_accepting_spacing_and_backspace(tab, site):
    visit(tab, site.address)
    write(tab, "The food was delici")
    tab.click(FIRST)
    settled(tab, "The food was delicious")
    assert tab.js("mirror.querySelector('[data-slot]').textContent") == "delicious"
    assert tab.js("propensities.children.length") == 6
    assert tab.js("bar.querySelector('[aria-live]').textContent").startswith("1: ")
    words, _ = offer(tab)
    tab.press("Alt+Digit1")
    settled(tab, "The food was delicious" + words[0])
    tab.press("Backspace")
    tab.type("so,")
    settled(tab, "The food was delicious so,")


def test_undo_takes_back_the_last_edit_and_its_reward(tab, site, backend):
    visit(tab, site.address)
    write(tab, "The food was delici")
    _, ticket = offer(tab)
    tab.click(FIRST)
    settled(tab, "The food was delicious")
    tab.press("Control+z")
    settled(tab, "The food was delici")
    assert tab.js("import('/page.js').then(({ client }) => client.flush())")
    assert accepted(backend.store)[ticket] == 0
    tab.click(FIRST)
    tab.type("!")
    tab.press("Control+z")
    settled(tab, "The food was delicious")

    tab.press("Control+a")
    tab.type("First draft.")
    tab.press("Control+a", "Delete")
    tab.type("Second go")
    while tab.js(TEXT) != "First draft.":  # browsers differ in how many keys are one step
        assert "Second go".startswith(before := tab.js(TEXT))
        tab.press("Control+z")
        assert tab.js(TEXT) != before


def test_the_draft_and_unsent_outcomes_outlast_the_tab(tab, site, backend):
    visit(tab, site.address)
    write(tab, "The food was delici")
    _, ticket = offer(tab)
    tab.js("void (WebSocket.prototype.send = () => {})")  # so that leaving cannot send them
    tab.click(FIRST)
    tab.go("about:blank")
    assert ticket not in accepted(backend.store)
    visit(tab, site.address)
    settled(tab, "The food was delicious")
    assert tab.js("import('/page.js').then(({ client }) => client.flush())")
    assert accepted(backend.store)[ticket] == 1
    assert tab.js("Object.keys(localStorage)") == ["keyboard-draft"]


def test_long_words_show_whole_and_small_ones_suit_a_thumb(tab, site):
    visit(tab, site.address, PHONE)
    write(tab, "We were disa")
    words = ["disappointed", "disappointing", "disappointment"]
    rest = {"logPropensities": [], "joinsNext": [], "deleteBefore": "disa", "deleteAfter": ""}
    phrases = [[word, "a", ",", "in"] for word in words]
    offers = [{"words": p, "insertions": p, "slot": i} | rest for i, p in enumerate(phrases)]
    tab.js(f"""(attachment.keyboard.forget("x"), attachment.keyboard.show({{
        requestId: String(attachment.keyboard.edits), suggestions: {json.dumps(offers)} }}))""")
    buttons = tab.js("""[...bar.querySelectorAll("button")].map((button) => [button.textContent,
        button.scrollWidth <= button.clientWidth, button.getBoundingClientRect()])""")
    assert [text for text, _, _ in buttons[::4]] == words
    for _, fits, box in buttons:
        assert fits and box["right"] <= PHONE[0] and min(box["width"], box["height"]) >= 44


def test_overlapping_touches_type_in_order(tab, site):
    visit(tab, site.address, PHONE)
    t, h, e = (tab.centre(key(letter)) for letter in "the")
    tab.js("""(globalThis.seen = [], ["pointerdown", "pointerup"].forEach((type) =>
        addEventListener(type, ({ pointerType }) => seen.push(pointerType + type.slice(7)))))""")
    tab.touch((0, t), (1, h), (0, None), (1, None), (0, e), (0, None))
    settled(tab, "the")
    assert tab.js("seen.slice(0, 3)") == ["touchdown", "touchdown", "touchup"]


def test_every_kind_of_key_and_a_held_backspace(tab, site):
    visit(tab, site.address, PHONE)
    for name in ("⇧", "a", "␣", "123", "#", "é☺", "é", "❤️", "⏎", "abc", "b"):
        tab.tap(key(name))
    settled(tab, "A #é❤️\nb")
    tab.touch((0, tab.centre(key("⌫"))))
    tab.until(TEXT, "")
    tab.touch((0, None))
    write(tab, "kept")
    time.sleep(0.15)
    tab.tap("#own-keys")
    tab.until(f"[{TEXT}, text.inputMode, keys.offsetHeight]", ["kept", "text", 0])


def test_keys_stay_put_and_fit_either_way_up(tab, site):
    visit(tab, site.address, PHONE)
    for size in (PHONE, SIDEWAYS):
        tab.resize(size)
        tab.until("innerWidth", size[0])
        keys = tab.box("#keys")
        for text in ("The ", "service w", "x"):
            write(tab, text)
            assert tab.box("#keys") == keys
        for box in map(tab.box, ("#keys", "#bar", "#text")):
            assert box["top"] >= 0 and box["bottom"] <= size[1] and box["height"] > 100
        assert tab.js("document.documentElement.scrollWidth <= innerWidth")


def test_typing_outlasts_a_hung_server_and_a_restart(tab, backend):
    with backend.keyboard(port := free_port()) as first:
        visit(tab, first.address, PHONE)
        tab.until(STATUS, "Connected")
        backend.server.process.send_signal(signal.SIGSTOP)
        try:
            tab.type("The ")
            tab.until(STATUS, "No suggestions: the server is not answering")
            assert tab.js("bar.querySelectorAll('button').length") == 0
        finally:
            backend.server.process.send_signal(signal.SIGCONT)
        settled(tab, "The ")
        tab.until(STATUS, "Connected")
        _, ticket = offer(tab)
    assert ticket in accepted(backend.store)  # SIGTERM let the page send it
    tab.until(STATUS, "No suggestions: reconnecting")
    for letter in "fo":
        tab.tap(key(letter))
    assert tab.js(TEXT) == "The fo"
    with backend.keyboard(port):
        settled(tab, "The fo")
        tab.until(STATUS, "Connected")


def test_accepting_replaces_the_selection(tab, site):
    visit(tab, site.address)
    write(tab, "The food was not very good")
    tab.press(*["Shift+ArrowLeft"] * len("not very good"))
    settled(tab, "The food was not very good")
    words, _ = offer(tab)
    tab.click(FIRST)
    settled(tab, "The food was " + words[0])


@pytest.mark.parametrize("by_touch", [False, True])
def test_the_cursor_stays_in_view(tab, site, by_touch):
    tab.go(site.address + "healthz")
    tab.js("localStorage.setItem('keyboard-draft', 'line\\n'.repeat(20))")
    visit(tab, site.address, PHONE)
    tab.js("(text.setSelectionRange(49, 49), text.scrollTop = 0)")
    for name in "⏎" * 3 + "a":
        tab.tap(key(name)) if by_touch else tab.type(name.replace("⏎", "\n"))
    line = tab.js("parseFloat(getComputedStyle(text).lineHeight)")
    tab.until(
        f"text.scrollTop <= {12.5 * line} && {13 * line} <= text.scrollTop + text.clientHeight"
    )
    assert tab.js(TEXT).split("\n")[12] == "a"


def test_enter_returns_focus_and_a_double_click_accepts_once(tab, site):
    visit(tab, site.address)
    write(tab, "The food was delici")
    tab.press("Tab", "Enter")
    tab.type(" so ")
    settled(tab, "The food was delicious so ")
    words, _ = offer(tab)
    tab.click(f"{FIRST}:nth-child(2)", times=2)
    settled(tab, "The food was delicious so " + "".join(words[:2]))


@chromium_only
def test_composition_by_an_input_method(tab, site):
    visit(tab, site.address)
    text = "The food was delici"
    write(tab, text)
    for stages, result in ((["´"], "é"), (["n", "ni", "ni h"], "你好"), (["a", "an"], "and")):
        tab.click(FIRST)
        tab.compose(*stages)
        assert tab.js(TEXT) == f"{text}ous{stages[-1]}"
        tab.commit(result)
        settled(tab, f"{text}ous {result}")
        write(tab, " delici")
        text = f"{text}ous {result} delici"
    write(tab, "ous ")
    tab.compose("s", "servi")  # Android composes every word
    settled(tab, f"{text}ous servi")
    tab.tap(FIRST)
    settled(tab, f"{text}ous service")


def test_pasted_text_gets_its_space_and_markup_stays_text(tab, site):
    visit(tab, site.address)
    write(tab, markup := "a<img src=x onerror=alert(1)><b>b</b>")
    tab.press("Control+a", "Control+x")
    write(tab, "delici")
    tab.click(FIRST)
    tab.press("Control+v")
    settled(tab, f"Delicious {markup}")
    assert tab.js("mirror.textContent") == f"Delicious {markup}\n"
    assert tab.js("document.querySelectorAll('img, b').length") == 0


def test_the_reply_box(tab, site):
    visit(tab, site.address + "reply.html")
    tab.js("""void (globalThis.sent = [], WebSocket.prototype.send = new Proxy(
        WebSocket.prototype.send, { apply: (send, socket, [frame]) =>
            (sent.push(JSON.parse(frame)), send.call(socket, frame)) }))""")
    write(tab, "The food was delici")
    words, _ = offer(tab)
    assert tab.js(GHOST).lstrip("\u200b") == "".join(words).removeprefix("delici")
    tab.press("ArrowRight")
    settled(tab, "The food was delicious")
    tab.press("Tab")
    settled(tab, text := "The food was " + "".join(words))
    write(tab, markup := " <b>so</b> ")
    tab.press("Enter")
    assert tab.js(f"[{TEXT}, conversation.lastChild.textContent]") == ["", (text + markup).strip()]
    write(tab, "The ")
    requests = [frame["suggest"] for frame in tab.js("sent") if "suggest" in frame]
    assert requests[-1]["replyTo"].endswith(f"dinner?\n{text}{markup.rstrip()}")
    assert [r["history"] for r in requests if r["history"]] == [[(text + markup).strip()]]
    assert tab.js("document.querySelectorAll('b').length") == 0
    tab.press("Escape", "Tab")
    assert tab.js(f"[{TEXT}, {GHOST}, document.activeElement.textContent]") == ["The ", "", "Send"]


def choose(tab, model):
    tab.until("[...model.options].map((option) => option.value)", ["default", "he"])
    tab.js(f"(model.value = {model!r}, model.dispatchEvent(new Event('change')))")


def lefts(tab, selector):
    return tab.js(f"""[...document.querySelectorAll({selector!r})]
        .map((node) => node.getBoundingClientRect().left)""")


def test_the_keyboard_switches_model_and_reads_right_to_left(tab, site, backend):
    visit(tab, site.address, PHONE)
    write(tab, "The food was good\n")
    choose(tab, "he")
    write(tab, "תודה ר")
    assert len(places := lefts(tab, FIRST)) > 1 and places == sorted(places, reverse=True)
    tab.click(FIRST)
    settled(tab, "The food was good\nתודה רבה")
    assert lefts(tab, "#mirror [data-slot]")[0] > PHONE[0] / 2  # its own line's direction
    assert tab.js("document.documentElement.scrollWidth <= innerWidth")

    visit(tab, site.address)
    tab.until("[model.hidden, model.value, swaps.children.length]", [False, "he", len(PRESETS)])
    tab.click("[aria-label='Swap to default']")
    eventually(lambda: "Published" in tab.js("notice.textContent"))
    assert read_registry(backend.store.of("he")).live_ms
    assert read_registry(backend.store).live == REFERENCE.version


@pytest.mark.parametrize(
    ("before", "direction", "ghost", "key"),
    [
        ("", "auto", "\u200bבה", "ArrowLeft"),
        ("Hello\n", "auto", "\u200bבה", "ArrowLeft"),
        ("", "ltr", " → רבה", "ArrowRight"),
    ],
)
def test_grey_text_goes_on_where_its_line_does(tab, site, before, direction, ghost, key):
    visit(tab, site.address + "reply.html")
    choose(tab, "he")
    tab.js(f"(text.dir = {direction!r}, text.value = {before!r})")
    write(tab, "תודה ר")
    assert tab.js(GHOST).startswith(ghost)
    typed = tab.js("""(() => {
        const range = new Range();
        const copy = document.querySelector(".phrasebar-ghost").previousSibling;
        range.selectNode(copy), range.setStart(copy, copy.data.indexOf("ת"));
        return range.getBoundingClientRect();
    })()""")
    grey, field = tab.box(".phrasebar-ghost"), tab.box("#text")
    if key == "ArrowLeft":
        assert grey["right"] - 1 < typed["left"] and field["right"] - typed["right"] < 20
    else:
        assert typed["right"] - 1 < grey["left"] and typed["left"] - field["left"] < 20
    tab.press(key)
    settled(tab, before + "תודה רבה")


@chromium_only
def test_a_lone_model_needs_no_chooser_whatever_was_chosen_before(
    tab, site, backend, start_server, hebrew
):
    lone = start_server(model=f"he={hebrew}")
    with backend.keyboard(free_port(), "--server", lone.address) as keyboard:
        visit(tab, keyboard.address)
        write(tab, "תודה ר")
        tab.until(f"[model.hidden, attachment.keyboard.model, {STATUS}]", [True, "he", "Connected"])


@chromium_only
@pytest.mark.parametrize("page", ["", "reply.html"])
def test_axe_finds_no_violation(tab, site, page):
    if not (axe := ROOT / "client/node_modules/axe-core/axe.min.js").exists():
        pytest.skip("axe-core is not installed: run `make check-js`")
    visit(tab, site.address + page)
    tab.page.evaluate(axe.read_text())
    write(tab, "The food was delici")
    tab.js("attachment.accept(0)")
    settled(tab, "The food was delicious")
    for size, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
        tab.resize(size)
        tab.page.emulate_media(color_scheme=scheme)
        tab.js("new Promise(requestAnimationFrame)")
        violations = tab.js("axe.run({ preload: false }).then((found) => found.violations)")
        assert [node["failureSummary"] for rule in violations for node in rule["nodes"]] == []


@chromium_only
def test_a_phone_needs_the_link_and_cannot_swap(tab, site, backend):
    link = re.search(r"http://127.0.0.2\S+", site.log.read_text())[0]
    visit(tab, link.partition("#")[0])
    tab.until(STATUS, "No suggestions: the token was refused")
    tab.go("about:blank")
    visit(tab, link)
    write(tab, "The ")
    assert tab.js("[location.hash, swaps.children.length]") == ["", 0]
    tab.js("localStorage.clear()")

    visit(tab, site.address)
    tab.until("swaps.children.length", len(PRESETS))
    tab.click("[aria-label='Swap to keystrokes']")
    wanted = PRESETS["keystrokes"].version
    eventually(lambda: tab.type(" ") or tab.js("policy.textContent") == wanted)
    backend.publish(REFERENCE)


def test_inputs_passwords_and_detaching(tab, site):
    visit(tab, site.address + "reply.html")
    tab.js("""import("/page.js").then(({ client }) => {
        attachment.detach();
        Object.assign(word, { maxLength: 12, required: false }).focus();
        Object.assign(globalThis, { client, text: word, attachment: client.attach(word) });
    })""")
    assert tab.js("document.querySelector('.phrasebar-layer')") is None
    write(tab, "Very delici")
    tab.press("Alt+Digit1")
    settled(tab, "Very delicio")  # the page's limit holds, and the keyboard follows it
    assert tab.js("attachment.keyboard.text") == "Very delicio"
    tab.js("(attachment.detach(), word.type = 'password', void (attachment = client.attach(word)))")
    assert set(tab.js("attachment.keyboard.request({})")) == {"requestId", "model", "privacy"}


@pytest.fixture
def other_site(tmp_path, stack):
    """Someone else's page, with a bare textarea and the client's files."""
    (folder := tmp_path / "site").mkdir()
    (folder / "index.html").write_text("<!doctype html><textarea id=text></textarea>")
    (folder / "phrasebar").symlink_to(ROOT / "client/phrasebar/js")
    files = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), files))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    stack.callback(server.shutdown)
    return folder, f"http://127.0.0.1:{server.server_port}"


def test_no_key_or_outcome_is_lost_to_a_slow_network_or_a_killed_gateway(
    tab, backend, other_site, stack
):
    (folder, origin), port = other_site, free_port()
    (folder / "token").write_text(backend.token())
    options = ("--origin", origin, "--listen", f"127.0.0.1:{port}")
    first = stack.enter_context(backend.gateway(*options))
    address = f"ws://127.0.0.1:{stack.enter_context(slow_proxy(port, 0.15))}"
    manual = (ROOT / "docs/javascript.md").read_text("utf-8")
    recipe = re.search(r'<script type="module">(.*?)</script>', manual, re.DOTALL)[1]
    recipe = recipe.replace("wss://suggest.example.com", address)
    (folder / "recipe.js").write_text(f"{recipe}\nexport {{ client, attachment }};")
    tab.go(origin)
    tab.js("import('/recipe.js').then((page) => void Object.assign(globalThis, page))")
    tab.js("""void (text.focus(), globalThis.made = {}, client.outbox.revise = new Proxy(
        client.outbox.revise, { apply: (revise, outbox, [outcome]) =>
            (made[outcome.ticket] = outcome.wordsAccepted, revise.call(outbox, outcome)) }))""")

    tab.type("The fod was dlici", 10)
    tab.press(*["ArrowLeft"] * 4, "e", *["ArrowLeft"] * 8, "o", "End")
    settled(tab, "The food was delici")
    tab.click(FIRST)
    tab.js("void client.flush()")
    eventually(lambda: ticket_id(tab.js("Object.keys(made)")[0]) in accepted(backend.store))
    threading.Timer(0.03, first.process.kill).start()  # with the report's answer still on its way
    tab.type("and the staff were ", 10)
    first.process.wait(10)
    stack.enter_context(backend.gateway(*options))
    tab.type("kind, but the caf", 10)
    if isinstance(tab, Chromium):  # a dead key, with those keys still unanswered
        tab.compose("´")
        tab.commit("é")
    else:
        tab.type("é")
    tab.type(" servi", 10)
    settled(tab, text := "The food was delicious and the staff were kind, but the café servi")
    tab.click(FIRST)
    settled(tab, text + "ce")
    assert tab.js("client.close().then(() => client.outbox.length)") == 0

    made = {ticket_id(ticket).hex(): words for ticket, words in tab.js("made").items()}
    backend.archive.sync(backend.store)
    rows = [(row["id"], row["words_accepted"]) for row in archived(backend.archive).to_pylist()]
    assert sorted(row for row in rows if row[0] in made) == sorted(made.items())
    assert sum(made.values()) == 2
