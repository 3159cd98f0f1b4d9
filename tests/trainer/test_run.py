import pytest

from phrasebar.errors import ConflictError
from phrasebar.policy.presets import PRESETS
from phrasebar.store.registry_io import read_registry
from phrasebar.trainer.run import Plan, Trainer
from tests.support import publish


def test_a_run_never_publishes_over_a_newer_policy(lexicon, lines, store, archive):
    def text_read_while_an_operator_publishes():
        publish(store, PRESETS["keystrokes"])
        yield from lines[:60]

    with pytest.raises(ConflictError, match="changed during the run"):
        Trainer(lexicon, store, archive, Plan(0, 3600, 1000)).start_timing(
            text_read_while_an_operator_publishes(), 0.1, 0.1
        )
    assert read_registry(store).live == PRESETS["keystrokes"].version
