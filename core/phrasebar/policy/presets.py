"""Policies that ship with Phrasebar, and reading one from a file."""

import itertools
from pathlib import Path

from phrasebar.errors import PolicyError
from phrasebar.policy.policy import REFERENCE, Policy, Timing
from phrasebar.text.files import read_lines

_MOST_LINES = 10_000

# Served when nothing is published. Chosen on real text, within the floor on exploration.
DEFAULT = Policy(
    weights={
        "lm": 6.8,
        "passed_over": -60.0,
        "typed_in_full": -60.0,
        "correction": -7.0,
        "swap": 5.0,
        "pos:PUNCT": -4.0,
        "pos:X": -3.0,
        "leading_punctuation": -21.0,
        "used": 6.0,
        "used_rare": 25.0,
        "name": 24.0,
        "personal_few": 25.0,
        "neural": 6.8,
        "history": 6.8,
    },
    timing=Timing(stop_below=0.133),
    reward="keystrokes",
)
PRESETS = {
    "default": DEFAULT,
    "reference": REFERENCE,
    # Tuned on restaurant reviews for the fewest keystrokes, within the floor on exploration.
    "keystrokes": Policy(
        weights={
            "lm": 5.8,
            "passed_over": -60.0,
            "typed_in_full": -60.0,
            "correction": -30.0,
            "pos:PUNCT": -40.0,
            "used": 6.0,
            "used_rare": 18.0,
        },
        reward="keystrokes",
    ),
}


def load_policy(name: str) -> Policy:
    """Read a policy file; or, where there is no such file, take the preset of that name."""
    if name in PRESETS and not Path(name).is_file():
        return PRESETS[name]
    try:
        return Policy.parse("".join(itertools.islice(read_lines(Path(name)), _MOST_LINES)))
    except PolicyError as error:
        raise PolicyError(f"{name}: {error}") from error
