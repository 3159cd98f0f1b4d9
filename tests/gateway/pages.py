"""What tests do on the keyboard's pages."""

import base64

from phrasebar.v1.event_pb2 import Ticket
from tests.gateway.browsers import DESKTOP
from tests.support import stored_events

TEXT, STATUS = "text.value", "connection.textContent"
FIRST = ".phrasebar-slot[data-slot='0'] button"
GHOST = "document.querySelector('.phrasebar-ghost').textContent"


def visit(tab, url, size=DESKTOP):
    tab.resize(size)
    tab.go(url)
    tab.js("import(document.scripts[0].src).then((page) => void Object.assign(globalThis, page))")
    tab.js("""(globalThis.problems = [], ["error", "unhandledrejection", "securitypolicyviolation"]
        .forEach((type) => addEventListener(type, (e) => problems.push(e.message ?? e.type))))""")
    tab.js("text.focus()")


def settled(tab, text):
    """The field holds `text`, and the bar answers it."""
    answered = "attachment.keyboard.isCurrent && attachment.keyboard.cursor === text.selectionStart"
    tab.until(f"[{TEXT}, {answered}]", [text, True])


def write(tab, text):
    before = tab.js(TEXT)
    tab.type(text)
    settled(tab, before + text)


def key(name):
    return f"#keys [data-key='{name}']"


def offer(tab):
    """The first slot's insertions, and its ticket's id."""
    slot = tab.js("attachment.keyboard.slots[0]")
    return slot["insertions"], ticket_id(slot["bar"]["ticket"])


def ticket_id(ticket):
    return Ticket.FromString(base64.b64decode(ticket)[1:-16]).id


def accepted(store):
    events = sorted(stored_events(store), key=lambda event: event.revision)
    return {event.ticket.id: event.words_accepted for event in events}
