"""Commands that learn and measure: train, train-timing, fit and evaluate."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, Typer

from phrasebar.cli import options as shared
from phrasebar.cli.output import in_words, print_table, show
from phrasebar.cli.schedule import repeat
from phrasebar.errors import LogError

if TYPE_CHECKING:
    from phrasebar.policy.policy import Policy
    from phrasebar.trainer.estimation.batch import LoggedBatch
    from phrasebar.trainer.run import Plan, Run, Trainer

Objective = Annotated[
    Literal["default", "paper"], Option(help="Doubly robust TIP, or the paper's Eq. 4.")
]
Settle = Annotated[
    float, Option(min=0, metavar="SECONDS", help="Younger tickets wait, for up to ten minutes.")
]
Span = Annotated[str, shared.WINDOW]
MaxBars = Annotated[int, Option(min=1000, help="Above this many bars, use a random sample.")]
Every = Annotated[str | None, Option(metavar="DURATION", help="Stay up, and run this often.")]
DryRun = Annotated[bool, Option("--dry-run", help="Decide, but publish nothing.")]
PolicyName = Annotated[
    str | None, Option(help="A policy file or preset. Default: the preset that suits the log.")
]
MAX_BARS = 100_000  # bounds the time and memory of a run

app = Typer()


@app.command()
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
    from phrasebar.trainer.run import Plan

    plan = Plan(settle, shared.parse_duration(window), max_bars, canary, dry_run, objective, reward)
    _run(lambda trainer: trainer.train_weights(), model, redis, archive, plan, every, as_json)


@app.command()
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
    reward: shared.Reward = None,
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
    from phrasebar.text.corpus import Corpus
    from phrasebar.trainer.run import Plan

    plan = Plan(settle, shared.parse_duration(window), max_bars, canary, dry_run, reward=reward)

    def job(trainer: Trainer) -> Run:
        if not text:
            return trainer.improve_timing()
        lines = Corpus([text], kind, column, encoding)
        return trainer.start_timing(lines, attention_cost, exploration)

    _run(job, model, redis, archive, plan, every, as_json)


@app.command()
def fit(
    log: shared.Log,
    model: shared.Model,
    output: shared.Output,
    policy: PolicyName = None,
    objective: Objective = "default",
    reward: shared.Reward = None,
    window: shared.Window = None,
    max_bars: MaxBars = MAX_BARS,
    as_json: shared.Json = False,
) -> None:
    """Fit weights to any log, from --policy, and write a file. Nothing checks or publishes it.

    Example: phrasebar fit log.parquet --model my.model -o fitted.json
    """
    from phrasebar.atomic import replacing
    from phrasebar.trainer.fitting.methods import OBJECTIVES, fit_whole

    parent, batch, _ = _read_batch(log, model, policy, reward, window, max_bars)
    fitted = fit_whole(batch, parent, OBJECTIVES[objective])
    with replacing(output) as draft:
        draft.write_text(fitted.to_json() + "\n", "utf-8")
    show(shared.brief(fitted.to_dict(), as_json), as_json)


@app.command()
def evaluate(
    log: shared.Log,
    model: shared.Model,
    policy: PolicyName = None,
    weighting: Annotated[
        Literal["phrase", "joint", "bar"], Option(help="Which words' ratios make a weight.")
    ] = "joint",
    reward: Annotated[str, Option(metavar="NAME", help=shared.REWARD_HELP)] = "words",
    window: shared.Window = None,
    max_bars: MaxBars = MAX_BARS,
    as_json: shared.Json = False,
) -> None:
    """Estimate a policy's reward per bar from a log, with 95% intervals.

    Example: phrasebar evaluate archive --model my.model --policy fitted.json
    """
    from phrasebar.trainer.estimation import evaluation

    candidate, batch, bars = _read_batch(log, model, policy, reward, window, max_bars)
    log_weights = evaluation.phrase_log_weights(batch, candidate, weighting)
    result = evaluation.evaluate(batch, log_weights)
    if as_json:
        show(vars(result) | {"policy": candidate.version, "bars_in_log": bars}, as_json)
        return
    print(f"{result.bars:,} of {bars:,} bars, from {result.cohorts:,} cohorts of writers")
    print(f"Logged reward: {result.logged}\n")
    rows = [
        {
            "M": f"{r.bound:g}".replace("inf", "plain"),
            "TIP": r.tip,
            "self-normalised": r.self_normalised,
            "mean weight": r.mean_weight,
            "effective size": round(r.effective_size),
            "truncated": f"{r.share_truncated:.1%}",
            "Lemma 1": f"± {r.lemma_one_margin:.2f}",
        }
        for r in result.estimates
    ]
    print_table([rows[0], *(row.values() for row in rows)])
    if result.doubts:
        print(f"\nThis log cannot support an answer: {'; '.join(result.doubts)}.")


def _run(
    job: Callable[[Trainer], Run],
    model: Path,
    redis: str,
    folder: Path,
    plan: Plan,
    every: str | None,
    as_json: bool,
) -> None:
    from phrasebar.store import models
    from phrasebar.store.connection import Store
    from phrasebar.trainer.logs.archive import Archive
    from phrasebar.trainer.run import Trainer

    name, _ = shared.split_model(model)
    store, archive = Store(redis).of(name), Archive(folder, name)
    trainer = Trainer(shared.open_lexicon(model), store, archive, plan)

    def once() -> None:
        if not archive.is_used:  # one that is can restore a wiped Redis
            models.require(store)
        run = job(trainer)
        candidate = run.candidate and shared.brief(run.candidate, as_json)
        comparison = run.comparison if as_json else in_words(run.comparison)
        show(vars(run) | {"candidate": candidate, "comparison": comparison}, as_json)

    if every:
        repeat(once, shared.parse_duration(every))
    else:
        once()


def _read_batch(
    log: Path,
    model: Path,
    name: str | None,
    reward: str | None,
    window: str | None,
    max_bars: int,
) -> tuple[Policy, LoggedBatch, int]:
    """The policy, the bars as it is to be scored on them, and how many the log has."""
    from phrasebar.policy.policy import REFERENCE
    from phrasebar.policy.presets import DEFAULT, load_policy
    from phrasebar.trainer.estimation.batch import LoggedBatch
    from phrasebar.trainer.estimation.rewards import load_reward
    from phrasebar.trainer.logs.reader import read_log
    from phrasebar.trainer.logs.schema import Columns

    log = shared.log_of(log, shared.split_model(model)[0])
    table, bars = read_log(log, shared.parse_window(window), max_bars)
    if not len(table):
        raise LogError(f"{log} has no bars with propensities in the window")
    thresholds = Columns(table).stop_below
    usual = DEFAULT if (thresholds > 0).mean() > 0.5 else REFERENCE
    policy = (load_policy(name) if name else usual).with_reward(reward)
    if (policy.stop_below or 0) not in thresholds:
        raise LogError(
            f"{log} says nothing about this policy: no bar in it has the same `timing.stop_below`"
        )
    lexicon = shared.open_lexicon(model)
    return (
        policy,
        LoggedBatch(lexicon, table, load_reward(policy.reward, reward), policy.timing),
        bars,
    )
