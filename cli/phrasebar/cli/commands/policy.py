"""`phrasebar policy ...`"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from phrasebar.cli import options as shared
from phrasebar.cli.output import print_table, show, when
from phrasebar.store.names import DEFAULT_MODEL

if TYPE_CHECKING:
    from phrasebar.store.connection import Store
    from phrasebar.store.registry import Registry

app = Typer(name="policy", help="Publish and roll back policies.\n\nExample: phrasebar policy list")


@app.command("list")
def list_(
    model: shared.ModelName = DEFAULT_MODEL,
    redis: shared.Redis = shared.REDIS,
    as_json: shared.Json = False,
) -> None:
    """List every policy published, oldest first.

    Example: phrasebar policy list
    """
    state = _read(redis, model)
    if as_json:
        show(state.model_dump(), as_json)
        return
    roles = {state.baseline.version: "baseline", state.live: "live"} | (
        {state.canary.version: "canary"} if state.canary else {}
    )
    rows = [
        (
            r.version,
            roles.get(r.version, "") if r is state.record(r.version) else "",
            r.reward,
            r.parent or "",
            when(r.published_at),
            r.evidence.get("source", ""),
        )
        for r in state.records
    ]
    print_table([("version", "", "reward", "parent", "published", "by"), *rows])
    if state.paused:
        print("Publishing is paused: see `policy resume`.")


@app.command("show")
def show_(
    version: Annotated[
        str | None, Argument(help="Or its first characters. Default: the live one.")
    ] = None,
    model: shared.ModelName = DEFAULT_MODEL,
    redis: shared.Redis = shared.REDIS,
    as_json: shared.Json = False,
) -> None:
    """Show a policy's weights, parent and evidence.

    Example: phrasebar policy show
    """
    state = _read(redis, model)
    record = state.record(version or state.live).model_dump()
    if not as_json:
        record["published_at"] = when(record["published_at"])
    show(record | shared.brief(record.pop("policy"), as_json), as_json)


@app.command()
def publish(
    file: Annotated[
        str, Argument(help="A policy file, or a preset: default, reference or keystrokes.")
    ],
    model: shared.ModelName = DEFAULT_MODEL,
    redis: shared.Redis = shared.REDIS,
    canary: shared.Canary = None,
    reward: shared.Reward = None,
    new_model: Annotated[
        bool, Option("--new-model", help="Allow a model that no server has served yet.")
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """Make a policy live for everyone, with no gate. It becomes the baseline.

    Example: phrasebar policy publish keystrokes
    """
    from phrasebar.policy.presets import load_policy
    from phrasebar.store import models
    from phrasebar.store.connection import Store

    policy, evidence = load_policy(file).with_reward(reward), {"source": "operator"}
    command = f"publish {policy.version} {policy.reward} {canary}"
    store = Store(redis).of(model)
    if new_model:
        models.enter(store, [model])
    models.require(store, remedy="pass --new-model")
    _change(store, command, lambda state: state.publishing(policy, evidence, canary), as_json)


@app.command()
def rollback(
    version: Annotated[
        str | None, Argument(help="Default: undo the last step, which may be a canary.")
    ] = None,
    model: shared.ModelName = DEFAULT_MODEL,
    redis: shared.Redis = shared.REDIS,
    as_json: shared.Json = False,
) -> None:
    """Go back to an earlier policy, and pause the trainer's publishing.

    Example: phrasebar policy rollback
    """
    _change(
        shared.open_store(redis, model),
        f"rollback {version}",
        lambda state: state.rolling_back(version),
        as_json,
    )


@app.command()
def resume(
    model: shared.ModelName = DEFAULT_MODEL,
    redis: shared.Redis = shared.REDIS,
    as_json: shared.Json = False,
) -> None:
    """Let the trainer publish again after a rollback.

    Example: phrasebar policy resume
    """
    _change(shared.open_store(redis, model), "resume", lambda state: state.resuming(), as_json)


@app.command()
def promote(
    model: shared.ModelName = DEFAULT_MODEL,
    redis: shared.Redis = shared.REDIS,
    as_json: shared.Json = False,
) -> None:
    """Make the canary live without waiting for the trainer's ruling.

    Example: phrasebar policy promote
    """
    _change(shared.open_store(redis, model), "promote", lambda state: state.promoting(), as_json)


@app.command()
def baseline(
    share: Annotated[float, Argument(min=0, max=0.5, help="Of the cohorts; 0 for none.")],
    model: shared.ModelName = DEFAULT_MODEL,
    redis: shared.Redis = shared.REDIS,
    as_json: shared.Json = False,
) -> None:
    """Set how many writers stay on the last policy published by hand, to show what training adds.

    Example: phrasebar policy baseline 0.1
    """
    _change(
        shared.open_store(redis, model),
        f"baseline {share}",
        lambda state: state.holding_back(share),
        as_json,
    )


def summary(state: Registry) -> dict[str, object]:
    canary = state.canary and {"version": state.canary.version, "share": state.canary.share}
    held_back = {"version": state.baseline.version, "share": state.baseline.share}
    return {"live": state.live, "canary": canary, "baseline": held_back, "paused": state.paused}


def _read(redis: str, model: str) -> Registry:
    from phrasebar.store.registry_io import read_registry

    return read_registry(shared.open_store(redis, model))


def _change(
    store: Store, command: str, change: Callable[[Registry], Registry], as_json: bool
) -> None:
    from phrasebar.store.registry_io import update_registry

    show(summary(update_registry(store, change, command)), as_json)
