import contextlib
import json
import re
import ssl
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from benchmarks.common import eventually
from phrasebar.cli.local.processes import free_port
from phrasebar.gateway import frames
from phrasebar.policy.presets import DEFAULT
from phrasebar.server.security.writer_tokens import mint
from phrasebar.v1.suggestion_pb2 import SuggestRequest
from tests.support import ROOT, make_certificate, metric, program, refusal, stored_events

ORIGIN = "https://app.example.com"


@pytest.fixture(scope="module")
def gateway(backend):
    with backend.gateway("--origin", "HTTPS://App.example.com:443/") as gateway:
        yield gateway


def ask(socket, frame):
    socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)
    return json.loads(socket.recv(10))


@contextlib.contextmanager
def signed_in(gateway, token, scheme="ws", **options):
    with connect(f"{scheme}://{gateway.address}", proxy=None, **options) as socket:
        assert ask(socket, {"token": token}) == {"ready": {}}
        yield socket


def refused(socket, frame):
    error = ask(socket, frame)["error"]
    with pytest.raises(ConnectionClosed, match=f"1008.*{error['code']}"):
        socket.recv(10)
    return f"{error['code']}: {error['message']}"


def test_a_bar_and_its_outcome_over_tls(backend, tmp_path):
    cert, key = make_certificate(tmp_path / "tls")
    trust = ssl.create_default_context(cafile=cert)
    with (
        backend.gateway("--tls-cert", cert, "--tls-key", key, "--max-connections=1") as gateway,
        signed_in(gateway, backend.token(), "wss", ssl=trust) as socket,
    ):
        request = {"textBeforeCursor": "Zor", "personal_words": ["Zorba"], "requestId": "7"}
        bar = ask(socket, {"suggest": request})["suggest"]
        assert (bar["requestId"], bar["suggestions"][0]["words"][0]) == ("7", "Zorba")
        bar = ask(socket, {"suggest": {"textBeforeCursor": "The fo"}})["suggest"]
        outcomes = [{"ticket": bar["ticket"], "wordsAccepted": 1, "revision": 77}, {}]
        assert ask(socket, {"report": {"outcomes": outcomes}}) == {
            "report": {"statuses": ["OUTCOME_STATUS_STORED", "OUTCOME_STATUS_BAD_TICKET"]}
        }
        assert [e.words_accepted for e in stored_events(backend.store) if e.revision == 77] == [1]
        with connect(f"wss://{gateway.address}", proxy=None, ssl=trust) as second:
            assert "too many open connections" in refused(second, {"token": backend.token()})
        with urllib.request.urlopen(f"https://{gateway.address}/healthz", context=trust) as page:
            assert page.read() == b"ok\n"
        assert metric(gateway, "phrasebar_gateway_connections") == 1
        assert metric(gateway, "phrasebar_gateway_call_seconds_count", code="OK") == 3
        gateway.process.terminate()
        assert json.loads(socket.recv(10)) == {"draining": {}}
        with pytest.raises(ConnectionClosed, match="1001"):
            socket.recv(10)
        assert gateway.process.wait(10) == 0


def test_only_listed_origins_may_connect(gateway, backend):
    with signed_in(gateway, backend.token(), origin=ORIGIN):
        pass
    for origin in ("http://app.example.com", f"{ORIGIN}.example.org", "null"):
        with (
            pytest.raises(InvalidStatus, match="403") as error,
            signed_in(gateway, "", origin=origin),
        ):
            pass
        assert error.value.response.body == b"this origin is not allowed\n"
    assert metric(gateway, "phrasebar_gateway_refusals_total", reason="origin") == 3


def test_only_writer_tokens_are_taken(gateway, backend):
    for frame, cause in (
        ({"token": backend.api_token}, "bad writer token"),
        ({"token": ""}, "only writer tokens"),
        ({"token": mint("x" * 32, "writer", 60)}, "no writer key"),
        ({"suggest": {}}, "first"),
    ):
        with connect(f"ws://{gateway.address}", proxy=None) as socket:
            assert re.match(f"UNAUTHENTICATED: .*{cause}", refused(socket, frame))
    with signed_in(gateway, backend.token(seconds=1)) as socket:
        time.sleep(2)
        assert "expired" in refused(socket, {"suggest": {}})


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ("{", "JSON object"),
        (b"{}", "text frame"),
        ("[" * 100_000, "JSON object"),
        ({"erase": {}}, "expected"),
        ({"suggest": {"colour": 1}}, "colour"),
        ({"suggest": {"count": -1}}, "count"),
        ({"suggest": {"history": [1]}}, "history"),
        ({"suggest": {"textBeforeCursor": "\ud800"}}, "textBeforeCursor"),
        ({"report": {"outcomes": [{}] * 1001}}, "at most 1000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_frame_is_refused_with_its_cause(gateway, backend, frame, cause):
    with signed_in(gateway, backend.token()) as socket:
        assert re.match(f"INVALID_ARGUMENT: bad frame: .*{cause}", refused(socket, frame))


NAMES = st.sampled_from([*SuggestRequest.DESCRIPTOR.fields_by_name, "outcomes", "ticket", "slot"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
)


@given(st.sampled_from(["suggest", "report"]), st.dictionaries(NAMES, VALUES, max_size=2))
def test_any_json_is_a_request_or_a_refusal(call, fields):
    try:
        assert call in type(frames.read_request(json.dumps({call: fields}))).__name__.lower()
    except frames.RefusalError as error:
        assert error.reason == "frame"


def test_a_request_that_the_server_refuses_leaves_the_socket_open(gateway, backend):
    with signed_in(gateway, backend.token()) as socket:
        assert ask(socket, {"suggest": {"count": 99}})["error"] == {
            "call": "suggest",
            "code": "INVALID_ARGUMENT",
            "message": "count must be at most 8",
        }
        assert ask(socket, {"suggest": {}})["suggest"]["suggestions"]


def test_limits_of_size_rate_and_connections(gateway, backend, stack):
    with pytest.raises(ConnectionClosed, match="1009"), signed_in(gateway, "x" * 10_000):
        pass
    with signed_in(gateway, backend.token()) as socket:
        assert ask(socket, {"suggest": {"history": ["word " * 20] * 1000}})["suggest"]
        with pytest.raises(ConnectionClosed, match="1009"):
            ask(socket, {"suggest": {"replyTo": "x" * (1 << 20)}})
    with signed_in(gateway, backend.token("slow", rate=0.02)) as socket:
        assert "suggest" in ask(socket, {"suggest": {}})
        assert "over the rate limit" in refused(socket, {"suggest": {}})
    for _ in range(32):
        stack.enter_context(signed_in(gateway, token := backend.token("many")))
    with connect(f"ws://{gateway.address}", proxy=None) as socket:
        assert "this writer has too many" in refused(socket, {"token": token})
    stack.close()
    eventually(lambda: metric(gateway, "phrasebar_gateway_connections") == 0)


def test_an_absent_server_is_reported_without_its_address(backend):
    with (
        backend.gateway("--server", f"127.0.0.1:{free_port()}") as gateway,
        signed_in(gateway, backend.token()) as socket,
    ):
        for call in ("suggest", "report"):
            error = {"call": call, "code": "UNAVAILABLE", "message": "the server is unavailable"}
            assert ask(socket, {call: {}}) == {"error": error}


def test_unsafe_or_mistaken_options_are_refused(gateway, tmp_path):
    (keys := tmp_path / "keys").write_text("k" * 32)
    for options, cause in (
        (["--listen=0.0.0.0:0"], "is public"),
        (["--origin=*"], "not an origin"),
        (["--tls-cert", keys, "--tls-key", keys], "PEM"),
        (["--listen", gateway.address], "in use"),
    ):
        assert cause in refusal("gateway", "--writer-key-file", keys, *options)


def test_the_keyboard_gives_tokens_and_swaps_only_to_its_own_page(backend):
    def fetch(url, **headers):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(urllib.request.Request(url, headers=headers))

    with backend.keyboard(0, "--phone", "127.0.0.2") as site:
        port = urllib.parse.urlsplit(site.address).port
        assert 8080 <= port < 8090  # and so the same after a restart
        here, phone = f"127.0.0.1:{port}", f"127.0.0.2:{port}"
        assert json.load(fetch(f"http://{here}/session"))["token"]
        assert json.load(fetch(f"http://{phone}/session")) == {"token": None, "swaps": []}
        with pytest.raises(urllib.error.HTTPError, match="403"):
            fetch(f"{site.address}session", Host="example.com")
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(f"{site.address}client/../__init__.py")
        for url, origin in (
            (f"{here}/socket", "http://example.com"),
            (f"{here}/swap", None),
            (f"{phone}/swap", f"http://{phone}"),
        ):
            with (
                pytest.raises(InvalidStatus, match="403"),
                connect(f"ws://{url}", origin=origin, proxy=None),
            ):
                pass
        with connect(f"ws://{here}/socket", proxy=None) as socket:
            assert "UNAUTHENTICATED" in refused(socket, {"token": backend.api_token})


def in_node(script, gateway, *arguments):
    command = [program("node"), ROOT / "tests/gateway" / script, f"ws://{gateway.address}"]
    printed = subprocess.check_output([*command, *arguments], timeout=60)
    return list(map(json.loads, printed.splitlines()))


def test_the_javascript_client_is_offered_a_phrase_that_it_sent_four_times(gateway, backend):
    backend.publish(DEFAULT)
    phrase = "Ask Zorbek about the invoice"
    assert phrase in in_node("habit.js", gateway, backend.token(), phrase)[0]


def test_the_javascript_client_keeps_a_shared_streams_history_right(gateway, backend):
    assert in_node("two_fields.js", gateway, backend.token()) == [
        [[["one"]], None],
        [[[]], None],
        [[[""]], None],  # the other field has none
        [[["one"]], None],
        [[[]], "INVALID_ARGUMENT"],
        [[["one"]], None],  # that ended the stream
    ]
