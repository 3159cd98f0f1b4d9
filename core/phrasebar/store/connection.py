"""Reaching Redis: one server, a Cluster, or a primary found through Sentinel."""

import copy
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from redis import Redis, RedisCluster, RedisError, Sentinel
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from phrasebar.errors import ConfigError, StoreError
from phrasebar.store import names

TIMEOUT_SECONDS = 2.0
# Part of the stored layout: fewer would strand events in the streams left out.
_CLUSTER_SHARDS = 16
_REPLICA_WAIT_MS = 1000
_REPLICA_PROBE_MS = 100
_REPLICA_MEMORY_SECONDS = 60  # Redis itself drops a replica that is silent for this long
_PORTS = {"": 6379, "cluster": 6379, "sentinel": 26379}
# The number of replicas that are online, or -1 for a user who may not run INFO.
_COUNT_REPLICAS = """
local info = redis.pcall('INFO', 'replication')
local replicas = type(info) == 'string' and select(2, string.gsub(info, 'state=online', '')) or -1
"""


@dataclass
class _Link:
    client: Redis | RedisCluster | None = None
    replica_seen: float = -math.inf


class Store:
    """One model's part of a Redis. It connects on first use, and is safe to share between threads.

    Nothing is retried here: callers know whether a repeat is harmless.
    """

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            scheme, _, self._kind = parts.scheme.partition("+")
            login, at, hosts = parts.netloc.rpartition("@")
            _, _, master = parts.path.partition("/")
            path = "" if self._kind else parts.path
            plain = f"{scheme}://{login}{at}{hosts.partition(',')[0]}{path}?{parts.query}"
            options: dict[str, Any] = parse_url(plain)  # type: ignore[no-untyped-call]
            nodes = [urlsplit("//" + host) for host in hosts.split(",")]
            port = _PORTS[self._kind]
            self._nodes = [(node.hostname or "localhost", node.port or port) for node in nodes]
            if self._kind == "sentinel" and not master:
                raise ValueError
        except ValueError, KeyError:
            # The cause could quote the password.
            raise ConfigError(
                "the Redis URL must look like redis://HOST:PORT, redis+cluster://HOST:PORT,... "
                "or redis+sentinel://HOST:PORT,.../NAME, with rediss for TLS"
            ) from None
        self.name = hosts or parts.path
        self.shards = _CLUSTER_SHARDS if self._kind == "cluster" else 1
        self._plain_url, self._master, self._url_options = plain, master, options
        self.model, self._link = names.DEFAULT_MODEL, _Link()

    def of(self, model: str) -> Self:
        """Another model's part, over the same connections."""
        other = copy.copy(self)
        other.model = names.checked(model)
        return other

    def key(self, name: str) -> str:
        is_default = self.model == names.DEFAULT_MODEL
        return f"phrasebar:{name}" if is_default else f"phrasebar:model:{self.model}:{name}"

    @contextmanager
    def primary(self, key: str) -> Iterator[Redis]:
        """The server that holds `key`. Any failure inside the block becomes a StoreError."""
        try:
            client = self._link.client = self._link.client or self._connect()
            if isinstance(client, RedisCluster):
                yield client.get_redis_connection(client.get_node_from_key(key))  # type: ignore[no-untyped-call]
            else:
                yield client
        except (RedisError, RedisClusterException, OSError) as error:
            self._link.client = None  # the primary may have moved, even behind the same address
            cause = " ".join(str(error).split())
            raise StoreError(f"cannot use Redis at {self.name}: {cause}") from error

    def by_primary(self, keys: Iterable[str]) -> list[list[str]]:
        """The keys in groups, one for each server that holds any."""
        groups = defaultdict(list)
        for key in keys:
            with self.primary(key) as redis:
                groups[redis.connection_pool].append(key)
        return list(groups.values())

    def write(self, script: str, key: str, arguments: list[Any]) -> Any:
        """Run a script on `key`. Where there are replicas, return only once one has the result."""
        counted = (
            f"local function write() {script} end {_COUNT_REPLICAS} return {{write(), replicas}}"
        )
        with self.primary(key) as redis:
            # WAIT covers only the writes of its own connection.
            connection = redis.connection_pool.get_connection()
            try:
                connection.send_command("EVAL", counted, 1, key, *arguments)  # type: ignore[no-untyped-call]
                result, replicas = connection.read_response()
                if replicas:
                    self._await_replica(connection, is_known=replicas > 0)
                return result
            finally:
                redis.connection_pool.release(connection)

    def _await_replica(self, connection: Any, is_known: bool) -> None:
        """Where INFO cannot say, there is taken to be a replica if one has answered lately."""
        expected = is_known or time.monotonic() - self._link.replica_seen < _REPLICA_MEMORY_SECONDS
        connection.send_command("WAIT", 1, _REPLICA_WAIT_MS if expected else _REPLICA_PROBE_MS)
        if connection.read_response():
            self._link.replica_seen = time.monotonic()
        elif expected:
            raise RedisError("no replica confirmed the write in time")

    def _connect(self) -> Redis | RedisCluster:
        defaults: dict[str, Any] = {
            "password": os.environ.get("PHRASEBAR_REDIS_PASSWORD"),  # needs no URL escaping
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 0),
            "protocol": 2,
        }
        if not self._kind:
            return Redis.from_url(self._plain_url, **defaults)
        options = defaults | self._url_options
        for name in ("host", "port"):
            options.pop(name, None)
        if options.pop("connection_class", None):
            options["ssl"] = True
        if self._kind == "cluster":
            seeds = [ClusterNode(*node) for node in self._nodes]  # type: ignore[no-untyped-call]
            return RedisCluster(startup_nodes=seeds, **options)
        password = options.pop("sentinel_password", None)
        watchers = options | {"username": None, "password": password, "db": 0}
        sentinel = Sentinel(self._nodes, sentinel_kwargs=watchers, **options)
        return sentinel.master_for(self._master)  # type: ignore[no-any-return]
