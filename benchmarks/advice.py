"""What advisers add on real text, and whether training finds their weights."""

import itertools
from collections import defaultdict

import numpy as np

from benchmarks.common import SEEDS, main, mean, table
from benchmarks.keystrokes import FIGURES, as_typed, figures
from phrasebar.advisers.neural.preparing import open_reader, prepare
from phrasebar.cli.options import NETWORK
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.text.corpus import Corpus
from phrasebar.trainer.simulation.messages import Message, in_order, passages, read_messages
from phrasebar.trainer.simulation.typist import measure_savings

MEASURED, REMEMBERED = 80, 300  # of each SMS writer's messages


def sms_messages(data):
    by_writer = defaultdict(list)
    for text, writer in Corpus([data.folder / "sms/dev.jsonl.gz"]).rows("writer"):
        by_writer[writer].append((text, "", writer))
    latest = (list(in_order(rows[-MEASURED - REMEMBERED :])) for rows in by_writer.values())
    return [message for messages in latest for message in messages[-MEASURED:]]


def gains(data):
    """No weight or setting was chosen on these lines."""
    chat = Corpus([data.folder / "chat/dev.jsonl.gz"])
    answers = list(itertools.islice(read_messages(chat, "context", None), 400))
    human = Corpus([data.folder / "human/final_reviews.csv"], column="final_review")
    sms = sms_messages(data)
    cases = [
        ("reviews", "reviews", "network", list(map(Message, as_typed(data, "reviews")))),
        ("chat", "chat", "`reply_to` alone", answers),
        ("chat", "chat", "network and `reply_to`", answers),
        ("chat", "human reviews", "network", list(map(Message, human))),
        ("sms", "SMS", "history", sms),
        ("sms", "SMS", "network and history", sms),
    ]
    rows = []
    for model, text, advice, messages in cases:
        lexicon = data.lexicon_of(model)
        reader = open_reader(lexicon, prepare(NETWORK)) if "network" in advice else None
        plain = list(passages(lexicon, (Message(message.text) for message in messages)))
        before, after = (
            np.transpose([_figures(lexicon, DEFAULT, retyped, seed) for seed in SEEDS])
            for retyped in (plain, list(passages(lexicon, messages, reader)))
        )
        means = (f"{values.mean():.1f}" for values in (before[0], *after))
        rows.append([f"{model} → {text}", advice, mean(after[0] - before[0]), *means])
    table(["model → text", "advice", "gain", "saved without, %", *FIGURES], rows)


def _figures(lexicon, policy, retyped, seed):
    return figures(measure_savings(Sampler(lexicon, policy), retyped, np.random.default_rng(seed)))


if __name__ == "__main__":
    main(gains)
