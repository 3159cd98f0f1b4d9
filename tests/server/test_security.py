import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from phrasebar.cli.local.processes import embedded_redis, free_port
from phrasebar.client import Client, ClientError, Tls
from phrasebar.errors import ConfigError, StoreError
from phrasebar.server.config import Config
from phrasebar.server.security.keys import make_local_key_file
from phrasebar.store import events
from phrasebar.store.connection import Store
from phrasebar.v1 import suggestion_pb2 as api
from tests.support import make_certificate, metric, program, scrape

TOKEN = "a-token-of-some-length"


def test_a_public_address_takes_an_explicit_choice(tmp_path):
    public = {"models": {"default": tmp_path}, "redis": "", "listen": "0.0.0.0:1"}
    tls, key = {"tls_cert": tmp_path, "tls_key": tmp_path}, {"key_file": tmp_path}
    for settings in (key, key | tls, key | {"token_file": tmp_path}, {"insecure": True}):
        with pytest.raises(ConfigError, match="is public"):
            Config(**public | settings)
    assert (
        Config(**public | key | tls, token_file=tmp_path).listen
        == Config(**public | key, insecure=True).listen
    )


def test_the_local_key_is_private_and_made_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    key, path = make_local_key_file().read_text(), make_local_key_file()
    assert (path.read_text(), path.stat().st_mode & 0o777) == (key, 0o600)


def test_tokens_guard_every_call(start_server, tmp_path):
    (tmp_path / "tokens").write_text(f"# phones\n{TOKEN}\r\n")
    server = start_server("--token-file", tmp_path / "tokens")
    for token in (None, TOKEN + "x"):
        with Client(server.address, token=token, deadline=10) as client:
            for call in (lambda: client.suggest(""), lambda: client.report([])):
                with pytest.raises(ClientError, match="UNAUTHENTICATED"):
                    call()
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                next(
                    client.stub.SuggestStream(
                        iter([api.SuggestRequest()]), metadata=client.metadata
                    )
                )
    with Client(server.address, token=TOKEN, deadline=10) as client:
        assert client.keyboard().wait()
    assert metric(server, "phrasebar_requests_total", code="UNAUTHENTICATED") == 6
    assert TOKEN not in server.log.read_text() + scrape(server)


def test_mutual_tls_with_a_plain_health_port(start_server, tmp_path):
    (cert, key), ours, stranger = (
        make_certificate(tmp_path / name) for name in ("server", "ours", "stranger")
    )
    health = f"127.0.0.1:{free_port()}"
    server = start_server(
        "--tls-cert", cert, "--tls-key", key, "--client-ca", ours[0], "--health", health
    )
    with Client(server.address, tls=Tls(cert, *ours), deadline=10) as client:
        assert client.suggest("").suggestions
    for tls in (None, Tls(cert), Tls(cert, *stranger), Tls(stranger[0], *ours)):
        with (
            Client(server.address, tls=tls, deadline=10) as client,
            pytest.raises(ClientError, match="UNAVAILABLE"),
        ):
            client.suggest("")
    with grpc.insecure_channel(health) as channel:
        assert (
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        )
    with Client(health, deadline=10) as client, pytest.raises(ClientError, match="UNIMPLEMENTED"):
        client.suggest("")


def test_keys_rotate_and_tickets_expire(start_server, tmp_path):
    def serving(keys, *arguments):
        (path := tmp_path / keys).write_text("\n".join(letter * 32 for letter in keys))
        return Client(start_server("--key-file", path, *arguments).address, deadline=10)

    with serving("a") as old, serving("ba") as both, serving("b", "--ticket-hours", 0) as new:
        before, during = (api.Outcome(ticket=client.suggest("").ticket) for client in (old, both))
        assert both.report([before, during]) == [api.OUTCOME_STATUS_STORED] * 2
        assert new.report([before, during]) == [
            api.OUTCOME_STATUS_BAD_TICKET,
            api.OUTCOME_STATUS_EXPIRED,
        ]


def test_redis_with_a_password_and_tls(tmp_path, stack):
    if b"libssl" not in subprocess.check_output([program("ldd"), program("redis-server")]):
        pytest.skip("this redis-server was built without TLS")
    (cert, key), port = make_certificate(tmp_path / "redis"), free_port()
    tls = f"--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no"
    stack.enter_context(embedded_redis(tmp_path / "data", *tls.split(), "--requirepass", "p@ss"))
    store = Store(f"rediss://:p%40ss@127.0.0.1:{port}?ssl_ca_certs={cert}")
    events.append(store, [b"event"])
    assert events.backlog(store) == 1
    for url in (
        f"rediss://127.0.0.1:{port}?ssl_ca_certs={cert}",
        f"rediss://:p%40ss@127.0.0.1:{port}",
    ):
        with pytest.raises(StoreError):
            events.backlog(Store(url))
