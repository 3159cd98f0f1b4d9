"""One serving process, from its first answer to the end of its drain."""

import asyncio
import gc
import logging
from collections.abc import Callable, Mapping

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from phrasebar.advisers.neural.preparing import prepare
from phrasebar.policy.lexicon import Lexicon
from phrasebar.server import limits
from phrasebar.server.advisers import Advisers
from phrasebar.server.config import Config
from phrasebar.server.live_policies import Follower
from phrasebar.server.metrics import Metrics
from phrasebar.server.outcomes import Reporter
from phrasebar.server.process import stop_signal, tls_context
from phrasebar.server.security.keys import Keyring, make_local_key_file, read_secrets
from phrasebar.server.service import Service
from phrasebar.server.suggestions import Commons, Suggester
from phrasebar.store.connection import TIMEOUT_SECONDS, Store
from phrasebar.v1 import suggestion_pb2, suggestion_pb2_grpc

SERVICE = suggestion_pb2.DESCRIPTOR.services_by_name["SuggestionService"].full_name
DRAIN_SECONDS = TIMEOUT_SECONDS + 1  # long enough for a write to Redis to succeed or fail

log = logging.getLogger(__name__)


class Worker:
    """Making one starts no thread and opens no socket, so it can be forked before `run`."""

    def __init__(self, config: Config, lexicons: Mapping[str, Lexicon]) -> None:
        self._config, store = config, Store(config.redis)
        self.versions = {name: lexicon.model.version for name, lexicon in lexicons.items()}
        self.metrics = metrics = Metrics(self.versions)
        keyring = Keyring(read_secrets(config.key_file or make_local_key_file()))
        self._tls = _read_tls(config)
        self._network = prepare(config.neural) if config.neural else None
        self._advisers = advisers = Advisers(lexicons, metrics)
        commons = Commons(advisers, keyring, config.log_share)
        self._suggesters = suggesters = [
            Suggester(lexicon, store.of(name), metrics.models[name], commons)
            for name, lexicon in lexicons.items()
        ]
        self._follower = Follower([suggester.policies for suggester in suggesters], metrics)
        reporter = Reporter(store, keyring, metrics, config.ticket_hours)
        self._service = Service(config, suggesters, advisers, reporter, metrics)

    def run(self, on_ready: Callable[[], None], number: int = 0) -> None:
        """Serve until SIGTERM or SIGINT."""
        seed = self._config.seed
        for suggester in self._suggesters:
            suggester.reseed(None if seed is None else (seed, number))
        if self._network:  # here, since its runtime cannot be forked
            self._advisers.start_network(self._network)
        gc.freeze()  # or each full collection would walk the vocabulary, stalling requests
        gc.set_threshold(20_000)
        uvloop.run(self._serve(on_ready))

    async def _serve(self, on_ready: Callable[[], None]) -> None:
        stop = stop_signal()
        await self._follower.begin()
        checks = health.aio.HealthServicer()
        await checks.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        servers = self._bind(checks)
        for server in servers:
            await server.start()
        on_ready()

        # If a background task dies, so does the process: better than serving a stale policy.
        async with asyncio.TaskGroup() as group:
            chores = (
                self._follower.follow(),
                self._follower.exchange_status(),
                self._service.load.watch(),
                *([network.run()] if (network := self._advisers.network) else []),
            )
            tasks = [group.create_task(chore) for chore in chores]
            await stop.wait()
            log.info("draining")
            await checks.enter_graceful_shutdown()
            for server in servers:
                await server.stop(DRAIN_SECONDS)
            for task in tasks:
                task.cancel()

    def _bind(self, checks: health_pb2_grpc.HealthServicer) -> list[grpc.aio.Server]:
        config = self._config
        options = [
            ("grpc.so_reuseport", int(config.workers > 1)),
            ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
            # gRPC cancels calls that wait longer than this to start, or behind 1,000 others.
            ("grpc.server_max_unrequested_time_in_server", 1),
            # Phones vanish without closing their streams.
            ("grpc.keepalive_time_ms", 60_000),
            ("grpc.keepalive_timeout_ms", 20_000),
            ("grpc.http2.max_pings_without_data", 0),
            # Clients ping too, which by default gRPC punishes.
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.min_ping_interval_without_data_ms", 5000),
        ]
        main = grpc.aio.server(options=options)
        suggestion_pb2_grpc.add_SuggestionServiceServicer_to_server(self._service, main)  # type: ignore[arg-type]
        reflection.enable_server_reflection(
            (SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), main
        )
        if self._tls:
            pair, authority = self._tls
            credentials = grpc.ssl_server_credentials([pair], authority, authority is not None)
            main.add_secure_port(config.listen, credentials)
        else:
            main.add_insecure_port(config.listen)
        servers = [main]
        if config.health:
            servers.append(grpc.aio.server(options=options))
            servers[-1].add_insecure_port(config.health)
        for server in servers:
            health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        return servers


def _read_tls(config: Config) -> tuple[tuple[bytes, bytes], bytes | None] | None:
    if not (config.tls_cert and config.tls_key):
        return None
    pair = config.tls_key.read_bytes(), config.tls_cert.read_bytes()
    authority = config.client_ca.read_bytes() if config.client_ca else None
    # gRPC would report a bad certificate as a failure to bind.
    tls_context(config.tls_cert, config.tls_key, config.client_ca)
    return pair, authority
