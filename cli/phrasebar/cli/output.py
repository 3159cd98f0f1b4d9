"""Results go to standard output, as text or JSON. Logs go to standard error."""

import dataclasses
import json
import logging
import math
import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Formatter(logging.Formatter):
    """One JSON object per line; or, for a person at a terminal, plain words."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        if sys.stderr.isatty():
            return "  ".join([record.getMessage(), *(f"{k}={v}" for k, v in fields.items())])
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps(
            {"time": when, "level": record.levelname.lower(), "event": record.getMessage()} | fields
        )


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.getLogger().addHandler(handler)
    logging.getLogger("phrasebar").setLevel(logging.INFO)


def plain(value: Any) -> Any:
    """As JSON can hold it: it has no infinity or NaN, so those become null."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show(result: Any, as_json: bool) -> None:
    """Print a mapping or a dataclass."""
    if as_json:
        print(json.dumps(plain(result), ensure_ascii=False), flush=True)
    else:
        print_table(_labelled(plain(result)))


def print_table(rows: Iterable[Iterable[object]]) -> None:
    cells = [[_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip(), flush=True)


def in_words(comparison: Mapping[str, float]) -> dict[str, str]:
    """The figures of the comparison with the baseline, each with its interval and unit."""
    wordings = {
        "keystrokes_saved_percent": ("keystrokes saved", "{:.1f}% ({:.1f} to {:.1f})"),
        "keystrokes_gain_points": (
            "over the baseline",
            "{:+.1f} points of keystrokes ({:.1f} to {:.1f})",
        ),
        "reward_gain_percent": ("reward over the baseline", "{:+.1f}% ({:.1f} to {:.1f})"),
    }
    lines = {}
    for name in comparison:
        measure, _, period = name.rpartition("_")
        if measure in wordings:
            label, form = wordings[measure]
            values = (comparison[name + part] for part in ("", "_low", "_high"))
            lines[f"{period} {label}"] = form.format(*values)
    return lines


def when(timestamp: float | None) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC" if timestamp else ""


def _labelled(result: Mapping[str, Any], indent: str = "") -> Iterable[tuple[str, object]]:
    for name, value in result.items():
        label = indent + (name if indent else name.replace("_", " "))
        if value and isinstance(value, Mapping):
            yield label, ""
            yield from _labelled(value, indent + "  ")
        elif value not in (None, "", {}):
            yield label, value


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list):
        return "  ".join(map(_text, value))
    return f"{value:,}" if isinstance(value, int) else str(value)
