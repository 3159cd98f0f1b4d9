import contextlib
import itertools
import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from benchmarks.common import LOG_ALL
from phrasebar.cli.local.processes import embedded_redis
from phrasebar.client import Client
from phrasebar.ngram.build import build_model
from phrasebar.ngram.model import load_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import REFERENCE
from phrasebar.server.security.keys import make_local_key_file
from phrasebar.store.connection import Store
from phrasebar.trainer.logs.archive import Archive
from tests.corpus import ODDITIES, reviews
from tests.support import publish, serving

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keep the key and caches out of the user's home, and their settings out of tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PHRASEBAR_")]:
            patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # dozens of commands start cold
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        make_local_key_file().write_text("a fixed key, so that cohorts repeat\n")
        yield


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "test.model"
    build_model(reviews(3000) + ODDITIES, path)
    return path


@pytest.fixture(scope="session")
def hebrew(tmp_path_factory):
    """A second model, which has no word of the first."""
    sentences = [
        "בוקר טוב לכולם ושבוע נעים",
        "המרק היה טעים מאוד וגם חם",
        "תודה רבה על הארוחה הנהדרת",
        "נתראה מחר בערב ליד הנהר",
    ]
    build_model(sentences * 20, path := tmp_path_factory.mktemp("model") / "he.model")
    return path


@pytest.fixture(scope="session")
def lexicon(model):
    return Lexicon(load_model(model))


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    from tests.networks import write_checkpoint  # `make test-lowest` lacks the extra

    return write_checkpoint(tmp_path_factory.mktemp("network"))


@pytest.fixture(scope="session")
def held_out(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "held-out.txt"
    path.write_text("\n".join(reviews(300, seed=1)), "utf-8")
    return path


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def redis(tmp_path, stack):
    return stack.enter_context(embedded_redis(tmp_path / "redis"))


@pytest.fixture
def store(redis):
    return Store(redis.address)


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path / "archive")


@pytest.fixture
def reference(store):
    """For tests that need the paper's setting: six words in every phrase."""
    publish(store, REFERENCE)


@pytest.fixture
def start_server(model, redis, tmp_path, stack):
    numbers = itertools.count()

    def start(*arguments, model=model, redis=redis.address):
        log = tmp_path / f"server-{(number := next(numbers))}.log"
        options = (*LOG_ALL, "--seed", number, *arguments)
        return stack.enter_context(serving(model, redis, log, *options))

    return start


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def client(server):
    with Client(server.address, deadline=10, writer_id="a fixed cohort") as client:
        yield client


@pytest.fixture(scope="session")
def shared_client(model, tmp_path_factory):
    """Under the reference policy, for tests that change nothing on the server."""
    folder, options = tmp_path_factory.mktemp("shared"), ("--writer-rate=0", "--seed=0", *LOG_ALL)
    with (
        embedded_redis(folder / "redis") as redis,
        serving(model, redis.address, folder / "log", *options) as server,
        Client(server.address, deadline=10) as client,
    ):
        publish(Store(redis.address), REFERENCE, client)
        yield client
