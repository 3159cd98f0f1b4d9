"""Which models a Redis has. Servers enter theirs, so that no other job need be told."""

from collections.abc import Iterable
from typing import Any

from phrasebar.errors import ConfigError
from phrasebar.store import names, registry_io
from phrasebar.store.connection import Store
from phrasebar.store.names import DEFAULT_MODEL

_MODELS = "phrasebar:models"


def enter(store: Store, models: Iterable[str]) -> None:
    """Writes only what is missing, so it can be repeated in case Redis is wiped."""
    if missing := set(models) - _entered(store):
        with store.primary(_MODELS) as redis:
            redis.hset(_MODELS, mapping=dict.fromkeys(missing, ""))


def known(store: Store) -> list[str]:
    """The default model needs no entry if it has policies, or if there is no other."""
    entered = _entered(store)
    if not entered or registry_io.read_digest(store.of(DEFAULT_MODEL)):
        entered.add(DEFAULT_MODEL)
    return names.in_order(entered)


def require(store: Store, remedy: str = "serve it first") -> Store:
    """Or a slip in a name would begin a model that nobody serves."""
    if store.model not in (models := known(store)):
        raise ConfigError(
            f"{store.name} has no model named {store.model}: "
            f"choose one of {', '.join(models)} with --model, or {remedy}"
        )
    return store


def _entered(store: Store) -> set[str]:
    with store.primary(_MODELS) as redis:
        fields: Any = redis.hgetall(_MODELS)
    return set(filter(names.is_name, (name.decode(errors="replace") for name in fields)))
