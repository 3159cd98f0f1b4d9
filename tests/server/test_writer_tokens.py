import asyncio
import time

import jwt
import pytest

from benchmarks.common import eventually
from phrasebar.client import AsyncClient, Client, ClientError, Tls
from phrasebar.server import limits
from phrasebar.server.security.writer_tokens import mint
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.support import make_certificate, refusal, run, stored_events, ticket_of

KEY, OLD_KEY, API_TOKEN = "w" * 32, "o" * 32, "a-back-ends-api-token"


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "writer-keys").write_text(f"{KEY}\n{OLD_KEY}\n")
    return "--writer-key-file", tmp_path / "writer-keys"


@pytest.fixture
def server(start_server, keys, tmp_path):
    (tmp_path / "tokens").write_text(API_TOKEN)
    return start_server(*keys, "--token-file", tmp_path / "tokens")


def cohorts(server, token, ids, **settings):
    with Client(server.address, token=token, deadline=10, **settings) as client:
        return {ticket_of(client.suggest("", writer_id=str(id_))).cohort for id_ in ids}


def test_a_device_is_its_tokens_writer_and_a_back_end_may_be_anyone(server, keys):
    token = run("token", "user-17", *keys).stdout.strip()
    own = cohorts(server, API_TOKEN, ["user-17"])
    assert cohorts(server, token, ["", *range(50)]) == own
    assert cohorts(server, mint(OLD_KEY, "user-17", 60), [1]) == own
    assert len(cohorts(server, API_TOKEN, range(50))) > 30


def test_a_token_that_the_operator_did_not_issue_is_refused(server, keys):
    good = {"sub": "me", "aud": "phrasebar", "exp": time.time() + 60}
    key, other = (jwt.Key.load(secret, "HS256") for secret in (KEY, "x" * 32))
    tokens = {
        "missing or unknown": "",
        "no writer key": jwt.encode(good, other),
        "alg": jwt.encode(good, None, "none"),
        "expired": jwt.encode(good | {"exp": time.time() - 1}, key),
        '"exp"': jwt.encode({"sub": "me", "aud": "phrasebar"}, key),
        "Audience": jwt.encode(good | {"aud": "another-service"}, key),
        "sub must": jwt.encode(good | {"sub": ""}, key),
        "rate must": jwt.encode(good | {"rate": "fast"}, key),
        "bad writer token": "a.b.c",
    }
    for cause, token in tokens.items():
        with pytest.raises(ClientError, match=f"UNAUTHENTICATED: .*{cause}"):
            cohorts(server, token, [1])
    keys[1].write_text("sixteen-letters-long")
    assert "32 or more" in refusal("token", "me", *keys)


def test_a_client_certificate_stands_for_a_back_end(start_server, keys, tmp_path):
    (cert, key), ours = (make_certificate(tmp_path / name) for name in ("server", "ours"))
    server = start_server(*keys, "--tls-cert", cert, "--tls-key", key, "--client-ca", ours[0])
    assert len(cohorts(server, None, range(20), tls=Tls(cert, *ours))) > 1
    assert len(cohorts(server, mint(KEY, "me", 60), range(20), tls=Tls(cert, *ours))) == 1


def test_limits_follow_the_token_whatever_id_is_claimed(server):
    with Client(server.address, token=mint(KEY, "me", 60, rate=0.05), deadline=10) as client:
        tickets = [client.suggest("", writer_id=str(number)).ticket for number in range(4)]
        with pytest.raises(ClientError, match="rate limit"):
            client.suggest("", writer_id="someone new")
        client.report([Outcome(ticket=tickets[0])] * 10)
        with pytest.raises(ClientError, match="rate limit"):
            client.report([Outcome(ticket=tickets[0])])
    with Client(server.address, token=mint(KEY, "you", 60), deadline=10) as client:
        assert all(client.keyboard().wait() for _ in range(limits.MAX_STREAMS_PER_DEVICE))
        extra = client.keyboard()
        assert "too many open streams" in str(eventually(lambda: extra.error))


def test_both_clients_fetch_a_new_token_when_theirs_expires_mid_stream(server, store):
    brief = mint(KEY, "me", 2)

    def sign_in():
        return iter([brief, *(mint(KEY, "me", 60 + n) for n in range(3))]).__next__

    async def fetch(next_token=sign_in()):  # noqa: B008
        return next_token()

    async def scenario():
        with Client(server.address, token=sign_in(), deadline=10) as client:
            async with AsyncClient(server.address, token=fetch, deadline=10) as other:
                one, two = client.keyboard(), other.keyboard()
                assert (await two.wait(), one.wait()) == (True, True)
                await asyncio.sleep(3)
                one.type("a")
                two.type("a")
                assert (await two.wait(), one.wait()) == (True, True)
                assert brief not in (client.token, other.token)
                client.token = other.token = "stale"
                assert client.suggest("").suggestions
                assert (await other.suggest("")).suggestions

    asyncio.run(scenario())
    assert len({event.ticket.id for event in stored_events(store)}) == 4


def test_a_sign_in_that_fails_is_named_and_not_hammered(server):
    calls = []
    with Client(server.address, token=lambda: calls.append(1) or "wrong", deadline=10) as client:
        assert not client.keyboard().wait(1.5)
        assert len(calls) <= 2
    with (
        Client(server.address, token=lambda: 1 / 0) as client,
        pytest.raises(ClientError, match="token raised ZeroDivisionError"),
    ):
        client.suggest("")
