"""`phrasebar model ...`"""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from phrasebar.cli import options as shared
from phrasebar.cli.output import show
from phrasebar.errors import ConfigError

if TYPE_CHECKING:
    from phrasebar.ngram.model import Model

Blocklist = Annotated[
    Path | None, Option(help="Words never to offer, instead of the default list.")
]
Language = Annotated[
    str | None, Option(help="Its code, such as de or tr, where the text may not show it.")
]
Tokenized = Annotated[
    bool, Option("--tokenized", help="One sequence per line, split at spaces, unchanged.")
]

app = Typer(name="model", help="Build and inspect models.\n\nExample: phrasebar model info m.model")


@app.command()
def build(
    corpus: Annotated[
        list[Path], Argument(help="Files (maybe gzipped), folders, or - for standard input.")
    ],
    output: shared.Output,
    order: Annotated[int, Option(help="The longest n-gram.")] = 5,
    prune: Annotated[str, Option(help="Drop n-grams seen at most this often, by order.")] = "0,0,1",
    tokenized: Tokenized = False,
    kind: shared.Format = None,
    column: shared.Column = None,
    encoding: shared.Encoding = "utf-8",
    blocklist: Blocklist = None,
    language: Language = None,
    as_json: shared.Json = False,
) -> None:
    """Build a Kneser-Ney model from text.

    Example: phrasebar model build reviews.csv --column text -o my.model
    """
    from phrasebar.ngram.build import build_model

    try:
        thresholds = [int(count) for count in prune.replace(",", " ").split()]
    except ValueError:
        raise ConfigError("--prune takes whole numbers, such as 0,0,1") from None
    _check_output(output, corpus)
    blocked, language = _read_choices(blocklist, language)
    with shared.open_corpus(corpus, kind, column, encoding, tokenized) as lines:
        model = build_model(lines, output, order, thresholds, tokenized, blocked, language)
    show(_describe(model, output), as_json)


@app.command()
def starter(output: shared.Output, as_json: shared.Json = False) -> None:
    """Build a general English model from openly licensed chat.

    Example: phrasebar model starter -o english.model
    """
    from phrasebar.ngram.build import build_model
    from phrasebar.ngram.starter import starter_blocklist, starter_lines

    _check_output(output, [])
    model = build_model(starter_lines(), output, blocklist=starter_blocklist())
    show(_describe(model, output), as_json)


@app.command()
def mix(
    models: Annotated[list[Path], Argument(help="Two or more.")],
    tune: Annotated[Path, Option(help="Text like your writers', which no model was built from.")],
    output: shared.Output,
    kind: shared.Format = None,
    column: shared.Column = None,
    encoding: shared.Encoding = "utf-8",
    as_json: shared.Json = False,
) -> None:
    """Interpolate models into one, with the weights that suit some held-out text best.

    Example: phrasebar model mix english.model my.model --tune held-out.txt -o mixed.model
    """
    from phrasebar.ngram.mixing import mix_models, tune_weights
    from phrasebar.ngram.model import load_model

    if len(models) < 2:
        raise ConfigError("give two or more models to mix")
    _check_output(output, [*models, tune])
    loaded = list(map(load_model, models))
    with shared.open_corpus([tune], kind, column, encoding) as lines:
        weights = tune_weights(loaded, lines)
    mix_models(loaded, weights, output)
    show(_describe(load_model(output), output) | {"weights": weights.tolist()}, as_json)


@app.command("prepare")
def prepare_network(
    name: Annotated[str, Argument(help="On Hugging Face, or a folder.")],
    as_json: shared.Json = False,
) -> None:
    """Fetch a network and make it ready for --neural, which would otherwise do so at its start.

    Example: phrasebar model prepare HuggingFaceTB/SmolLM2-135M
    """
    from phrasebar.advisers.neural.preparing import prepare

    prepared = prepare(name)
    show({"file": str(prepared), "bytes": prepared.stat().st_size}, as_json)


@app.command("import")
def import_(
    arpa: Path,
    output: shared.Output,
    blocklist: Blocklist = None,
    language: Language = None,
    as_json: shared.Json = False,
) -> None:
    """Convert an ARPA file, and check the result against KenLM.

    Example: phrasebar model import lm.arpa.gz -o my.model
    """
    from phrasebar.ngram.arpa.checked_import import import_arpa
    from phrasebar.ngram.model import load_model

    _check_output(output, [arpa])
    check = import_arpa(arpa, output, *_read_choices(blocklist, language))
    show(_describe(load_model(output), output) | {"check": check}, as_json)


@app.command()
def export(model: Path, output: shared.Output) -> None:
    """Write a model as ARPA.

    Example: phrasebar model export my.model -o lm.arpa.gz
    """
    from phrasebar.ngram.arpa.convert import export_arpa
    from phrasebar.ngram.model import load_model

    _check_output(output, [model])
    export_arpa(load_model(model), output)


@app.command("eval")
def evaluate(
    model: Path,
    text: Path,
    policy: Annotated[
        str, Option(help="A policy file or preset, for keystrokes saved.")
    ] = "default",
    lines: Annotated[int, Option(min=1, help="How many lines to retype.")] = 500,
    neural: shared.Neural = None,
    context_column: Annotated[
        str | None, Option(help="The column with the text that each row answers.")
    ] = None,
    writer_column: Annotated[
        str | None, Option(help="The column that names each row's writer, for their history.")
    ] = None,
    match_case: Annotated[
        bool, Option("--match-case", help="Count a word offered in the wrong case as a miss.")
    ] = False,
    tokenized: Tokenized = False,
    kind: shared.Format = None,
    column: shared.Column = None,
    encoding: shared.Encoding = "utf-8",
    as_json: shared.Json = False,
) -> None:
    """Measure perplexity, unknown words, keystrokes saved, and how much is shown and right.

    Example: phrasebar model eval my.model held-out.txt
    """
    import numpy as np

    from phrasebar.advisers.neural.preparing import open_reader, prepare
    from phrasebar.ngram.perplexity import measure_perplexity
    from phrasebar.policy.presets import load_policy
    from phrasebar.policy.sampler import Sampler
    from phrasebar.progress import progress
    from phrasebar.trainer.simulation.messages import passages, read_messages
    from phrasebar.trainer.simulation.typist import measure_savings

    sampler = Sampler(shared.open_lexicon(model), load_policy(policy))
    lexicon = sampler.lexicon
    reader = open_reader(lexicon, prepare(neural)) if neural else None
    with shared.open_corpus([text], kind, column, encoding, tokenized) as corpus:
        first = list(
            itertools.islice(rest := read_messages(corpus, context_column, writer_column), lines)
        )
        whole = (message.text for message in itertools.chain(first, rest))
        perplexity = measure_perplexity(lexicon.model, whole, tokenized)
    retyped = passages(lexicon, progress(first, "retyping", len(first)), reader)
    savings = measure_savings(sampler, retyped, np.random.default_rng(0), match_case)
    show(vars(perplexity) | vars(savings), as_json)


@app.command()
def info(model: Path, as_json: shared.Json = False) -> None:
    """Describe a model.

    Example: phrasebar model info my.model
    """
    from phrasebar.ngram.model import load_model

    show(_describe(load_model(model), model), as_json)


@app.command()
def blocklist(
    model: Path,
    words: Annotated[
        Path | None, Option("--set", help="Replace the list with this file's words.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Print or replace the words that a model never offers.

    Example: phrasebar model blocklist my.model --set blocked.txt
    """
    from phrasebar.ngram.model import load_model, save_model
    from phrasebar.text.blocklist import read_blocklist

    loaded = load_model(model)
    old = loaded.vocabulary
    if words:
        blocked = read_blocklist(words)
        save_model(model, loaded.trie, old.words, old.forms, blocked, old.orthography, old.english)
        info(model, as_json)
    elif as_json:
        show(sorted(old.blocklist), as_json)
    else:
        print(*sorted(old.blocklist), sep="\n")


def _read_choices(blocklist: Path | None, tag: str | None) -> tuple[list[str] | None, str | None]:
    """The blocklist and the language, each None where it is left to the text."""
    from phrasebar.text.blocklist import read_blocklist
    from phrasebar.text.orthography import read_language

    return read_blocklist(blocklist) if blocklist else None, read_language(tag) if tag else None


def _check_output(output: Path, inputs: list[Path]) -> None:
    if output.is_dir() or output.resolve() in (path.resolve() for path in inputs):
        raise ConfigError(f"{output} is a folder or one of the inputs: choose another --output")


def _describe(model: Model, path: Path) -> dict[str, object]:
    return {
        "version": model.version,
        "format": model.format,
        "language": model.vocabulary.orthography.language,
        "casing": model.vocabulary.orthography.casing,
        "order": model.order,
        "ngrams": model.counts,
        "vocabulary": len(model.vocabulary),
        "offered_words": int(model.vocabulary.offered.sum()),
        "blocked_words": len(model.vocabulary.blocklist),
        "bytes": path.stat().st_size,
    }
