"""Both clients on keyboard-cases.json, and against each other on random edits."""

import json
import random
import re
import subprocess

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from phrasebar.client import Preferences, TextField
from phrasebar.client.outbox import Outbox
from phrasebar.v1.suggestion_pb2 import SuggestRequest, SuggestResponse
from tests.support import ROOT, program

CASES = json.loads((ROOT / "client/keyboard-cases.json").read_text("utf-8"))
KEYS = [
    *"abé5 ,.'’\"“«»(€#-´\n你ㅎ하학𝒶🎉",
    "e\u0301",
    "👍🏽",
    "🇳🇱",
    "👨‍👩‍👧",
    "so good",
    "Straße",
    "",
]


def as_json(message):
    return MessageToDict(message, always_print_fields_with_no_presence=True)


class Replay:
    def __init__(self, settings):
        settings = {re.sub("[A-Z]", r"_\g<0>", k).lower(): v for k, v in settings.items()}
        self.outbox = Outbox(settings.pop("outbox_size", 1000))
        context = settings.pop("reply_to", ""), settings.pop("history", None)
        settings["privacy"] = SuggestRequest(privacy=settings.get("privacy")).privacy
        self.field = TextField(self.outbox, "", Preferences(**settings), *context)

    def take(self, step):
        field = self.field
        match step:
            case {"type": text}:
                field.type(text)
            case {"backspace": _}:
                field.backspace()
            case {"setText": marked}:
                field.set_text(marked.replace("│", ""), marked.index("│"))
            case {"accept": gesture}:
                field.accept(**gesture)
            case {"show": response}:
                request_id = str(int(field.request().request_id) - step.get("late", False))
                field.show(ParseDict(response, SuggestResponse(request_id=request_id)))
            case {"endMessage": _}:
                field.end_message()
            case {"forget": word}:
                field.forget(word)
            case {"replyTo": text}:
                field.reply_to = text
            case {"model": name}:
                field.model = name
            case {"reconnect": _}:
                field.begin_stream()
        return {
            "text": f"{field.text[: field.cursor]}│{field.text[field.cursor :]}",
            "slots": [slot and slot.words for slot in field.slots],
            "history": list(field.history.messages),
            "request": as_json(field.stream_request()),
            "outcomes": [as_json(outcome) for outcome in self.outbox.batch(0)],
        }


def in_python(cases):
    replays = [(Replay(case.get("settings", {})), case["steps"]) for case in cases]
    return [[replay.take(s) for s in steps if "expect" not in s] for replay, steps in replays]


def in_javascript(cases):
    command = [program("node"), ROOT / "tests/client/replay.js"]
    printed = subprocess.check_output(command, input=json.dumps(cases).encode(), timeout=60)
    return [
        [state | {"request": as_json(ParseDict(state["request"], SuggestRequest()))} for state in s]
        for s in json.loads(printed)
    ]


@pytest.mark.parametrize("replay", [in_python, in_javascript])
def test_the_shared_cases(replay):
    for case, states in zip(CASES, replay(CASES), strict=True):
        for step in case["steps"]:
            if "expect" not in step:
                state = states.pop(0)
            for name, wanted in step.get("expect", {}).items():
                found = state[name]
                if name == "request":
                    found = {field: found.get(field) for field in wanted}
                if name == "outcomes":
                    found = sorted(found, key=lambda outcome: outcome["ticket"])
                assert found == wanted, case["name"]


def random_step(draw, field, number):
    before, after, key = field.text[: field.cursor], field.text[field.cursor :], draw.choice(KEYS)
    cut = draw.randint(0, len(field.text))

    def suggestion(slot):
        words = draw.choices(["so", "l’", "Ünï", "🎉", ","], k=draw.randint(1, 3))
        spans = {
            "deleteBefore": before[len(before) - draw.randint(0, 2) :],
            "deleteAfter": after[:1],
            "joinsNext": [word == "l’" for word in words] if "l’" in words else [],
        }
        return {"slot": slot, "words": words, "insertions": [f" {w}" for w in words]} | spans

    free = [index for index, slot in enumerate(field.slots) if not slot and draw.random() < 0.8]
    bar = {"ticket": f"{number:04}" * (number % 5 > 0), "suggestions": list(map(suggestion, free))}
    weighted = [
        (20, {"type": key}),
        (30, {"show": bar, "late": draw.random() < 0.1}),
        (25, {"accept": {"slot": draw.randrange(3), "words": draw.randint(0, 3)}}),
        (12, {"backspace": {}}),
        (5, {"setText": f"{before}{key}│{after}"}),
        (3, {"setText": f"{before[:-1]}{key}│{after}"}),
        (3, {"setText": f"{field.text[:cut]}│{field.text[cut:]}"}),
        (0.2, {"type": "long 🎉 " * 160}),
        *((1, step) for step in ({"endMessage": {}}, {"reconnect": {}})),
        *((1, step) for step in ({"forget": key}, {"replyTo": key * 600}, {"model": key})),
    ]
    weights, steps = zip(*weighted, strict=True)
    return draw.choices(steps, weights)[0]


def test_random_edits_give_the_same_text_requests_and_outcomes():
    draw, cases, expected = random.Random(0), [], []
    for _ in range(100):
        replay = Replay(settings := {"outboxSize": draw.choice([3, 1000])})
        cases.append({"settings": settings, "steps": (steps := [])})
        for number in range(50):
            steps.append(random_step(draw, replay.field, number))
            expected.append(replay.take(steps[-1]))
    found = [state for states in in_javascript(cases) for state in states]
    for ours, theirs in zip(expected, found, strict=True):
        assert ours == theirs
    assert sum(any(o["wordsAccepted"] for o in state["outcomes"]) for state in found) > 1000
