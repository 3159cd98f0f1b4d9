"""Files written by earlier releases must go on opening. Add a folder for each new version."""

from pathlib import Path

import numpy as np
import pytest

from phrasebar.ngram.model import load_model
from phrasebar.policy.query import Lexicon
from phrasebar.server.keys import Keyring
from phrasebar.store.registry import Registry
from phrasebar.trainer import log as logs
from phrasebar.trainer.evaluation import phrase_log_weights
from phrasebar.trainer.events import parse_event
from phrasebar.trainer.reading import Window, read_log
from phrasebar.trainer.sample import Sample
from phrasebar.v1.event_pb2 import Event, Ticket


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("v*")), ids=lambda f: f.name)
def test_a_stored_bar_still_has_ratio_one_under_its_stored_model_and_policy(folder):
    event = (folder / "event").read_bytes()
    signed = Keyring(["k" * 16]).verify((folder / "ticket").read_bytes())
    assert Ticket.FromString(signed) == Event.FromString(event).ticket
    log, _ = read_log(folder / "log.parquet", Window(), 10)
    assert log == logs.from_rows([parse_event(event)])

    registry = Registry.parse((folder / "registry.json").read_bytes())
    policy = registry.policy(registry.live)
    sample = Sample(Lexicon(load_model(folder / "model")), log, timing=policy.timing)
    assert np.abs(phrase_log_weights(sample, policy, "bar")).max() < 1e-9
