import contextlib
import itertools
import re
from types import SimpleNamespace

import pytest

from benchmarks.common import LOG_ALL
from phrasebar.cli.local.processes import Running, embedded_redis, wait_for_line
from phrasebar.client import Client
from phrasebar.server.security.writer_tokens import mint
from phrasebar.store.connection import Store
from phrasebar.trainer.logs.archive import Archive
from tests.forked import Command
from tests.support import listening, publish, serving


@pytest.fixture(scope="session")
def backend(model, hebrew, tmp_path_factory):
    """A server that checks tokens, and ways to start what stands in front of it."""
    folder, numbers = tmp_path_factory.mktemp("backend"), itertools.count()
    (keys := folder / "writer-keys").write_text(key := "k" * 32)
    (tokens := folder / "tokens").write_text(api_token := "an.api.token-for-back-ends")
    options = ("--writer-key-file", keys, "--token-file", tokens, "--writer-rate=0", "--seed=0")
    options += ("--model", f"he={hebrew}")

    def gateway(*arguments):
        command = ["gateway", "--server", server.address, "--writer-key-file", keys, *arguments]
        return listening(command, folder / f"{next(numbers)}.log")

    @contextlib.contextmanager
    def keyboard(port, *arguments):
        usual = ("--token", api_token, "--web-port", port, "--swap-redis", redis.address)
        log = folder / f"{next(numbers)}.log"
        process = Command(["keyboard", "--server", server.address, *usual, *arguments], log, log)
        try:
            line = wait_for_line(process, log, lambda line: "keyboard is at" in line)
            yield Running(process, re.search(r"http://\S+", line)[0], log)
        finally:
            process.stop()

    with (
        embedded_redis(folder / "redis") as redis,
        serving(model, redis.address, folder / "log", *options, *LOG_ALL) as server,
        Client(server.address, token=api_token, deadline=10) as client,
    ):
        yield SimpleNamespace(
            server=server,
            store=(store := Store(redis.address)),
            publish=lambda policy: publish(store, policy, client),
            archive=Archive(folder / "archive"),
            api_token=api_token,
            token=lambda writer="writer", seconds=3600, rate=None: mint(key, writer, seconds, rate),
            gateway=gateway,
            keyboard=keyboard,
        )
