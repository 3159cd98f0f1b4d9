"""What forked commands find loaded. Nothing here may start a thread or open a socket."""

import gc
import tempfile
from pathlib import Path

import phrasebar.cli.main
import phrasebar.server.supervisor
import phrasebar.trainer.run  # noqa: F401
from phrasebar.ngram.build import build_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.query import Query
from phrasebar.policy.rescorer import Rescorer
from phrasebar.policy.sampler import Sampler

with tempfile.TemporaryDirectory() as folder:
    lexicon = Lexicon(build_model(["a b"], Path(folder, "model")))
Sampler(lexicon, DEFAULT)
Rescorer(lexicon, [(Query(["a"]), [lexicon.encode("b")])], 1).score(DEFAULT.vector)
gc.freeze()
