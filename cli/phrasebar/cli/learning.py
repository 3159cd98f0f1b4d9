"""Commands that learn and measure: train, train-timing, fit, evaluate, and `log ...`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from phrasebar.cli import options as shared
from phrasebar.cli.output import print_table, show
from phrasebar.errors import ConfigError, LogError

if TYPE_CHECKING:
    from phrasebar.policy.policy import Timing
    from phrasebar.trainer.reading import Window
    from phrasebar.trainer.sample import Sample

Objective = Annotated[
    Literal["default", "paper"], Option(help="Doubly robust TIP, or the paper's Eq. 4.")
]

Settle = Annotated[
    float, Option(min=0, metavar="SECONDS", help="Younger tickets wait, for up to ten minutes.")
]
_WINDOW = Option("--window", metavar="DURATION", help="Go back this far, in whole days.")
Span = Annotated[str, _WINDOW]
AnySpan = Annotated[str | None, _WINDOW]
MaxBars = Annotated[int, Option(min=1000, help="Above this many bars, use a random sample.")]
Every = Annotated[str | None, Option(metavar="DURATION", help="Stay up, and run this often.")]
DryRun = Annotated[bool, Option("--dry-run", help="Decide, but publish nothing.")]
Log = Annotated[Path, Argument(help="An archive folder, or a Parquet log.")]
PolicyName = Annotated[str, Option(help="A policy file, or a preset: reference or keystrokes.")]
MAX_BARS = 100_000  # ample for two dozen weights; it bounds the time and memory of a run


def train(
    model: shared.Model,
    archive: shared.ArchiveFolder,
    redis: shared.Redis = shared.REDIS,
    objective: Objective = "default",
    reward: shared.Reward = None,
    settle: Settle = 60,
    window: Span = "30d",
    max_bars: MaxBars = MAX_BARS,
    canary: shared.Canary = None,
    every: Every = None,
    dry_run: DryRun = False,
    as_json: shared.Json = False,
) -> None:
    """Archive new events, and refit the weights or judge the running canary.

    A gain that logged reward alone shows goes to everyone. Any other goes out as a canary.

    Exits with 0 whatever it decides, 75 if Redis is away or another run got there first, and
    1 on other errors.

    Example: phrasebar train --model my.model --archive archive
    """
    from phrasebar.store.connection import Store
    from phrasebar.trainer.archive import Archive
    from phrasebar.trainer.training import Plan, Trainer

    plan = Plan(settle, shared.parse_duration(window), max_bars, canary, dry_run, objective, reward)
    trainer = Trainer(shared.open_lexicon(model), Store(redis), Archive(archive), plan)
    _run(lambda: show(trainer.train_weights(), as_json), every)


def train_timing(
    model: shared.Model,
    archive: shared.ArchiveFolder,
    redis: shared.Redis = shared.REDIS,
    text: Annotated[
        Path | None, Option(help="Learn from this held-out text, instead of from outcomes.")
    ] = None,
    attention_cost: Annotated[
        float, Option(min=0, max=10, help="With --text: keystrokes per word shown.")
    ] = 0.05,
    exploration: Annotated[
        float, Option(min=0, max=1, help="With --text: the share of bars that try a random length.")
    ] = 0.1,
    kind: shared.Format = None,
    column: shared.Column = None,
    encoding: shared.Encoding = "utf-8",
    settle: Settle = 60,
    window: Span = "30d",
    max_bars: MaxBars = MAX_BARS,
    canary: shared.Canary = None,
    every: Every = None,
    dry_run: DryRun = False,
    as_json: shared.Json = False,
) -> None:
    """Learn when to suggest and how much, and publish it if it shows a gain. Exits as `train` does.

    Example: phrasebar train-timing --model my.model --archive archive --text held-out.txt
    """
    from phrasebar.store.connection import Store
    from phrasebar.text.corpus import Corpus
    from phrasebar.trainer.archive import Archive
    from phrasebar.trainer.training import Plan, Trainer

    plan = Plan(settle, shared.parse_duration(window), max_bars, canary, dry_run)
    trainer = Trainer(shared.open_lexicon(model), Store(redis), Archive(archive), plan)
    if text:
        lines = Corpus([text], kind, column, encoding)
        _run(lambda: show(trainer.start_timing(lines, attention_cost, exploration), as_json), every)
    else:
        _run(lambda: show(trainer.improve_timing(), as_json), every)


def fit(
    log: Log,
    model: shared.Model,
    output: shared.Output,
    policy: Annotated[str, Option(help="Where to start: a policy file or a preset.")] = "reference",
    objective: Objective = "default",
    reward: shared.Reward = None,
    window: AnySpan = None,
    max_bars: MaxBars = MAX_BARS,
    as_json: shared.Json = False,
) -> None:
    """Fit weights to any log and write a policy file. Nothing checks or publishes it.

    Example: phrasebar fit log.parquet --model my.model -o fitted.json
    """
    from phrasebar.atomic import replacing
    from phrasebar.policy.presets import load_policy
    from phrasebar.trainer.fitting import OBJECTIVES
    from phrasebar.trainer.gate import fit_whole

    parent = load_policy(policy).with_reward(reward)
    sample, _ = _read_sample(log, model, parent.reward, window, max_bars, parent.timing)
    fitted = fit_whole(sample, parent, OBJECTIVES[objective])
    with replacing(output) as draft:
        draft.write_text(fitted.to_json() + "\n", "utf-8")
    show(fitted.to_dict(), as_json)


def evaluate(
    log: Log,
    model: shared.Model,
    policy: PolicyName = "reference",
    weighting: Annotated[
        Literal["phrase", "joint", "bar"], Option(help="Which words' ratios make a weight.")
    ] = "joint",
    reward: Annotated[shared.RewardName, Option(help="What an accepted word is worth.")] = "words",
    window: AnySpan = None,
    max_bars: MaxBars = MAX_BARS,
    as_json: shared.Json = False,
) -> None:
    """Estimate a policy's reward per bar from a log, with 95% intervals.

    Example: phrasebar evaluate archive --model my.model --policy fitted.json
    """
    from phrasebar.policy.presets import load_policy
    from phrasebar.trainer import evaluation

    candidate = load_policy(policy)
    sample, bars = _read_sample(log, model, reward, window, max_bars, candidate.timing)
    result = evaluation.evaluate(
        sample, evaluation.phrase_log_weights(sample, candidate, weighting)
    )
    if as_json:
        show(vars(result) | {"policy": candidate.version, "bars_in_log": bars}, as_json)
        return
    print(f"{result.bars:,} of {bars:,} bars, from {result.cohorts:,} cohorts of writers")
    print(f"Logged reward: {result.logged}\n")
    header = (
        "M",
        "TIP",
        "self-normalised",
        "mean weight",
        "effective size",
        "truncated",
        "Lemma 1",
    )
    rows = [
        (
            f"{r.bound:g}".replace("inf", "plain"),
            r.tip,
            r.self_normalised,
            r.mean_weight,
            round(r.effective_size),
            f"{r.share_truncated:.1%}",
            f"± {r.lemma_one_margin:.2f}",
        )
        for r in result.estimates
    ]
    print_table([header, *rows])
    if result.doubts:
        print(f"\nThis log cannot support an answer: {'; '.join(result.doubts)}.")


def import_log(
    csv: Annotated[Path, Argument(help="The paper's by_suggestion.csv, maybe gzipped.")],
    model: shared.Model,
    output: shared.Output,
    encoding: shared.Encoding = "utf-8",
    as_json: shared.Json = False,
) -> None:
    """Convert the paper's data set to a Parquet log, accounting for every row.

    Example: phrasebar log import by_suggestion.csv --model my.model -o human.parquet
    """
    from phrasebar.trainer.exporting import export_log
    from phrasebar.trainer.paper_log import import_paper_log

    if output.suffix != ".parquet":
        raise ConfigError(f"{output} must end in .parquet")
    table, account = import_paper_log(csv, shared.open_lexicon(model), encoding)
    export_log(table.to_batches(), output)
    show(account, as_json)


def export(
    log: Log, output: shared.Output, window: AnySpan = None, as_json: shared.Json = False
) -> None:
    """Write each ticket once, at its last revision, as .parquet, .csv or .jsonl.

    Example: phrasebar log export archive -o bars.csv
    """
    from phrasebar.trainer.exporting import export_log
    from phrasebar.trainer.reading import stream_log

    show({"bars": export_log(stream_log(log, _window(window)), output)}, as_json)


def _run(job: Callable[[], None], every: str | None) -> None:
    from phrasebar.cli.repeating import repeat

    if every:
        repeat(job, shared.parse_duration(every))
    else:
        job()


def _window(span: str | None) -> "Window":
    from phrasebar.trainer.reading import Window

    return Window(time.time() - shared.parse_duration(span)) if span else Window()


def _read_sample(
    log: Path, model: Path, reward: str, window: str | None, max_bars: int, timing: "Timing | None"
) -> tuple["Sample", int]:
    from phrasebar.trainer.reading import read_log
    from phrasebar.trainer.rewards import REWARDS
    from phrasebar.trainer.sample import Sample

    table, bars = read_log(log, _window(window), max_bars)
    if not len(table):
        raise LogError(f"{log} has no bars with propensities in the window")
    return Sample(shared.open_lexicon(model), table, REWARDS[reward], timing), bars


COMMANDS: dict[str, Callable[..., None]] = {
    "train": train,
    "train-timing": train_timing,
    "fit": fit,
    "evaluate": evaluate,
}
LOG_COMMANDS: dict[str, Callable[..., None]] = {"import": import_log, "export": export}
