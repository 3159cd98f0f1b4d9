"""A policy as it is stored: named weights that fit any model."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from phrasebar.compiled import Array
from phrasebar.errors import PolicyError
from phrasebar.policy.features import FEATURES

LM_RANGE = (0.2, 8.0)
WEIGHT_RANGE = (-20.0, 20.0)
BOUNDS = {name: LM_RANGE if name == "lm" else WEIGHT_RANGE for name in FEATURES}

Finite = Annotated[float, Field(allow_inf_nan=False, strict=True)]


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    weights: Mapping[str, Finite]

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

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))[:60] or "JSON"
            cause = first["msg"].removeprefix("Value error, ")
            raise PolicyError(f"bad policy: {place}: {cause}") from error

    def to_json(self) -> str:
        return json.dumps(self.model_dump(exclude_none=True), sort_keys=True)

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:12]

    @property
    def vector(self) -> Array:
        """The weights in the order of FEATURES."""
        return np.array([self.weights.get(name, 0.0) for name in FEATURES])

    def with_vector(self, vector: Array) -> Self:
        weights = dict(zip(FEATURES, vector.round(4).tolist(), strict=True))
        return self.model_validate(dict(self) | {"weights": weights})


REFERENCE = Policy(weights={"lm": 2.0})  # the paper's: temperature 0.5
