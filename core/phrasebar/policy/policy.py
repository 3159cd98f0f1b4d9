"""A policy as it is stored: named weights that fit any model."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from phrasebar.compiled import Array
from phrasebar.errors import PolicyError
from phrasebar.policy.advice import ADVISERS
from phrasebar.policy.features import FEATURES, TIMING_FEATURES
from phrasebar.policy.shape import LENGTHS
from phrasebar.text.tokens import LONGEST_CHUNK, STANDARD

LM_RANGE = (0.2, 8.0)
WEIGHT_RANGE = (-60.0, 60.0)
ADVISER_RANGE = (-24.0, 24.0)
BOUNDS = dict.fromkeys(FEATURES, WEIGHT_RANGE) | dict.fromkeys(ADVISERS, ADVISER_RANGE)
BOUNDS["lm"] = LM_RANGE
LOWEST, HIGHEST = np.array(list(BOUNDS.values())).T

MOST_WORDS = 3000  # with weights of their own, pairs included
MOST_PAIRS = 32  # after one word; each costs a keystroke some time
_LEAST_WORD_WEIGHT = 0.05
_REWARD = r"^(words|keystrokes|letters|.+:\w+)$"

Finite = Annotated[float, Field(allow_inf_nan=False, strict=True)]


class Timing(BaseModel):
    """How much of each phrase to draw and show. See kernels/stopping.py and timing.py."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    stop_below: Annotated[Finite, Field(gt=0, le=1)] | None = None
    attention_cost: Annotated[Finite, Field(ge=0, le=10)] = 0.0  # keystrokes per word shown
    exploration: Annotated[Finite, Field(ge=0, le=1)] = 0.0
    # If lengths were learned: for each feature, what it adds to the cost of each of LENGTHS.
    costs: Mapping[str, list[Annotated[Finite, Field(ge=-1e6, le=1e6)]]] | None = None

    @field_validator("costs")
    @classmethod
    def _check(cls, costs: Mapping[str, list[float]] | None) -> Mapping[str, list[float]] | None:
        for name, row in (costs or {}).items():
            if name not in TIMING_FEATURES:
                raise ValueError(f"unknown timing feature {name[:40]!r}")
            if len(row) != len(LENGTHS):
                raise ValueError(f"{name} needs {len(LENGTHS)} costs, one per length")
        return costs

    def with_matrix(self, matrix: Array) -> Self:
        costs = dict(zip(TIMING_FEATURES, matrix.T.round(5).tolist(), strict=True))
        return self.model_validate(self.model_dump() | {"costs": costs})

    @property
    def matrix(self) -> Array:
        """A row for each length, and a column for each feature."""
        rows = [(self.costs or {}).get(name, [0.0] * len(LENGTHS)) for name in TIMING_FEATURES]
        return np.array(rows).T.copy()


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    weights: Mapping[str, Finite]
    # Added to a word's score; or, under a key such as "i am", to a first word's after another.
    words: Mapping[str, Annotated[Finite, Field(ge=WEIGHT_RANGE[0], le=WEIGHT_RANGE[1])]] = {}
    timing: Timing | None = None  # without it, every phrase is as long as the request allows
    # What it is trained and judged on. That changes no draw, so it is no part of the version.
    reward: Annotated[str, Field(pattern=_REWARD)] = "words"

    @field_validator("weights")
    @classmethod
    def _check(cls, weights: Mapping[str, float]) -> Mapping[str, float]:
        for name, weight in weights.items():
            if name not in BOUNDS:
                raise ValueError(f"unknown feature {name[:40]!r}; known: {', '.join(FEATURES)}")
            low, high = BOUNDS[name]
            if not low <= weight <= high:
                raise ValueError(f"{name} is {weight:g}, outside {low:g} to {high:g}")
        if "lm" not in weights:
            raise ValueError("lm is required")
        return {name: float(weights[name]) for name in FEATURES if weights.get(name)}

    @field_validator("words")
    @classmethod
    def _check_words(cls, words: Mapping[str, float]) -> Mapping[str, float]:
        keys = {
            " ".join(map(STANDARD.fold, key.split())): weight
            for key, weight in words.items()
            if weight
        }
        if len(keys) > MOST_WORDS:
            raise ValueError(f"it may have at most {MOST_WORDS:,} entries")
        if wrong := [
            key for key in keys if not 0 < len(key.split()) <= 2 or len(key) > 2 * LONGEST_CHUNK
        ]:
            raise ValueError(f"{wrong[0][:40]!r} is not a word or a pair of words")
        for before, count in Counter(key.split()[0] for key in keys if " " in key).most_common(1):
            if count > MOST_PAIRS:
                raise ValueError(f"over {MOST_PAIRS} pairs begin with {before!r}")
        return dict(sorted(keys.items()))

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))[:60] or "JSON"
            cause = first["msg"].removeprefix("Value error, ")
            raise PolicyError(f"bad policy: {place}: {cause}") from error

    def to_dict(self) -> dict[str, Any]:
        """All that decides a draw."""
        return self.model_dump(exclude_none=True, exclude={"reward", *["words"] * (not self.words)})

    def to_json(self) -> str:
        return json.dumps(self.to_dict() | {"reward": self.reward}, sort_keys=True)

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(json.dumps(self.to_dict(), sort_keys=True).encode()).hexdigest()[:12]

    @property
    def vector(self) -> Array:
        """The weights in the order of FEATURES."""
        return np.array([self.weights.get(name, 0.0) for name in FEATURES])

    @property
    def stop_below(self) -> float | None:
        return self.timing.stop_below if self.timing else None

    @property
    def learned_timing(self) -> Timing | None:
        return self.timing if self.timing and self.timing.costs is not None else None

    def with_vector(self, vector: Array) -> Self:
        weights = dict(zip(FEATURES, vector.clip(LOWEST, HIGHEST).round(4).tolist(), strict=True))
        return self._with(weights=self._check(weights))

    def with_words(self, words: Mapping[str, float]) -> Self:
        """It keeps as many of the largest weights as a policy may have."""
        kept, followers = dict[str, float](), Counter[str]()
        for key in sorted(words, key=lambda key: -abs(words[key])):
            if abs(weight := words[key]) < _LEAST_WORD_WEIGHT or len(kept) == MOST_WORDS:
                break
            before = key.rpartition(" ")[0]
            followers[before] += 1
            if not before or followers[before] <= MOST_PAIRS:
                kept[key] = round(min(max(float(weight), WEIGHT_RANGE[0]), WEIGHT_RANGE[1]), 2)
        return self._with(words=dict(sorted(kept.items())))

    def with_timing(self, timing: Timing | None) -> Self:
        return self._with(timing=timing)

    def with_reward(self, reward: str | None) -> Self:
        """None keeps its own."""
        if reward and not re.match(_REWARD, reward):
            raise PolicyError(
                f"unknown reward {reward!r}: give words, keystrokes, letters or FILE.py:FUNCTION"
            )
        return self._with(reward=reward or self.reward)

    def _with(self, **changes: Any) -> Self:
        """Unlike `model_copy`, this leaves the cached version behind."""
        return self.model_construct(
            **{name: getattr(self, name) for name in type(self).model_fields} | changes
        )


REFERENCE = Policy(weights={"lm": 2.0})  # the paper's: temperature 0.5
