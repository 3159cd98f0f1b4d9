"""Keystrokes saved by the policies that ship."""

import itertools
import json
from collections import defaultdict

import numpy as np

from benchmarks.common import CACHE, SEEDS, in_parallel, main, mean, table
from phrasebar.ngram.build import build_model
from phrasebar.ngram.mixing import mix_models, tune_weights
from phrasebar.ngram.model import load_model
from phrasebar.ngram.starter import starter_blocklist, starter_lines
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import parse_request
from phrasebar.policy.presets import PRESETS
from phrasebar.policy.sampler import Sampler
from phrasebar.text.corpus import Corpus, clean_lines
from phrasebar.text.files import read_lines
from phrasebar.text.rendering import render
from phrasebar.trainer.simulation.messages import Message, passages
from phrasebar.trainer.simulation.offline import sample_contexts
from phrasebar.trainer.simulation.typist import measure_savings

FIGURES = ("saved by taps, %", "with gestures, %", "words shown per word", "later words right, %")


def as_typed(data, name):
    """The lines that are kept for this measurement: no preset was chosen on them."""
    if name == "reviews":
        return data.dev[:200]
    if name == "chat":
        return list(itertools.islice(Corpus([data.folder / "chat/dev.jsonl.gz"]), 400))
    by_writer = defaultdict(list)
    for row in map(json.loads, read_lines(data.folder / "sms/dev.jsonl.gz")):
        by_writer[row["writer"]].append(row["text"])
    return list(clean_lines(text for texts in by_writer.values() for text in texts[-80:]))


def savings(lexicon, policy, lines, seed):
    retyped = passages(lexicon, map(Message, lines))
    return figures(measure_savings(Sampler(lexicon, policy), retyped, np.random.default_rng(seed)))


def figures(measured):
    return (
        100 * measured.keystrokes_saved,
        100 * measured.keystrokes_saved_with_gestures,
        measured.words_shown_per_word,
        100 * measured.later_words_right,
    )


def _shipped(data, text, policy, seed):
    return savings(data.lexicon_of(text), PRESETS[policy], as_typed(data, text), seed)


def shipped(data):
    rows = []
    for text in ("reviews", "chat", "sms"):
        data.lexicon_of(text)
        for policy in PRESETS:
            runs = in_parallel(_shipped, [(text, policy, seed) for seed in SEEDS])
            rows.append([text, f"`{policy}`", *map(mean, np.transpose(runs))])
    table(["text", "policy", *FIGURES], rows)


def _mixed(data, name, seed):
    lexicon = Lexicon(load_model(CACHE / f"mix-{name}.model"))
    return savings(lexicon, PRESETS["default"], as_typed(data, "sms"), seed)


def mixed(data):
    """Of the 2,000 lines, the mix's own model has 1,800, and the rest tune its weights."""
    own = list(itertools.islice(Corpus([data.folder / "sms/train.txt.gz"]), 2000))
    corpora = {
        "starter": starter_lines(),
        "own": own,
        "joined": itertools.chain(starter_lines(), own),
        "part": [line for number, line in enumerate(own) if number % 10],
    }
    models = {
        name: build_model(lines, CACHE / f"mix-{name}.model", blocklist=starter_blocklist())
        for name, lines in corpora.items()
    }
    parts = [models["starter"], models["part"]]
    mix_models(parts, tune_weights(parts, own[::10]), CACHE / "mix-mixed.model")
    names = ("starter", "own", "joined", "mixed")
    runs = {name: in_parallel(_mixed, [(name, seed) for seed in SEEDS]) for name in names}
    table(["model", *FIGURES], [[name, *map(mean, np.transpose(runs[name]))] for name in names])


def bars(data, count=50):
    """At random places in the measured lines, as a server would render them."""
    for name in ("reviews", "chat", "sms"):
        lexicon, random, rows = data.lexicon_of(name), np.random.default_rng(0), []
        sampler, vocabulary = Sampler(lexicon, PRESETS["default"]), lexicon.vocabulary
        for text in sample_contexts(as_typed(data, name), count, random):
            if request := parse_request(lexicon, cursor := lexicon.read_cursor(text)):
                bar = sampler.draw(request.query, 3, 6, random)
                forms = bar.spell(vocabulary.forms, request, random)
                offers = (
                    "".join(texts) for _, texts, *_ in render(forms, cursor, vocabulary.orthography)
                )
                rows.append([" ".join(text.split()[-6:]), *offers])
        table([name, "", "", ""], rows)


if __name__ == "__main__":
    main(shipped, mixed, bars)
