"""What forked commands find loaded. Nothing here may start a thread or open a socket."""

import gc
import tempfile
from pathlib import Path

import numpy as np

import phrasebar.cli.main
import phrasebar.server.supervisor
import phrasebar.trainer.run  # noqa: F401
from phrasebar.advisers.history import History
from phrasebar.ngram.build import build_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import EMPTY_REQUEST
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.simulation.population import Population

with tempfile.TemporaryDirectory() as folder:
    lexicon = Lexicon(build_model(["a b"], Path(folder, "model")))
log, _ = Population(lexicon, ["a b"], "neutral").simulate(DEFAULT, 2)
batch = LoggedBatch(lexicon, log)
batch.redraw(Sampler(lexicon, DEFAULT), np.arange(1), np.random.default_rng()).log_ratios(
    DEFAULT.vector
)
History(lexicon.vocabulary, "").advise(EMPTY_REQUEST)
gc.freeze()
