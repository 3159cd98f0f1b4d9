"""The report's charts, as SVG that takes the page's colours. They are drawn at a phone's width."""

import io
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from phrasebar.trainer.estimation.estimators import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INK, _MARK = "#010203", "#2f7de1"  # the page's own colour replaces the first
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "font.family": "sans-serif",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _INK),
}


def gain_chart(gain: Interval) -> str:
    """One estimate, against no change."""

    def draw(axes: Axes) -> None:
        axes.axvline(0, color=_INK, linestyle="--", linewidth=1)
        side = 1 if gain.value >= 0 else -1
        place = {"ha": "left" if side > 0 else "right", "va": "top", "textcoords": "offset points"}
        axes.annotate("no change", (0, 0.8), (4 * side, 0), **place)  # type: ignore[arg-type]
        axes.errorbar(gain.value, 0, xerr=gain.high - gain.value, fmt="o", color=_MARK, capsize=4)
        axes.set(yticks=[], ylim=(-0.6, 0.8))
        axes.locator_params("x", nbins=5)
        axes.spines["left"].set_visible(False)

    return _svg(draw, 0.9) if math.isfinite(gain.low) else ""


def daily_chart(by_day: Mapping[int, Interval | None], is_difference: bool) -> str:
    from matplotlib.dates import DateFormatter, DayLocator

    points = {day: point for day, point in by_day.items() if point and math.isfinite(point.low)}

    def draw(axes: Axes) -> None:
        values, highs = np.array([(point.value, point.high) for point in points.values()]).T
        axes.errorbar([*points], values, highs - values, fmt="o", color=_MARK, markersize=3)
        if is_difference:
            axes.axhline(0, color=_INK, linestyle="--", linewidth=1)
        axes.set_xlim(min(points) - 0.5, max(points) + 0.5)
        axes.xaxis.set_major_locator(DayLocator(interval=(max(points) - min(points)) // 4 + 1))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(DateFormatter("%-d %b"))  # type: ignore[no-untyped-call]

    return _svg(draw, 1.7) if len(points) > 1 else ""


def _svg(draw: Callable[[Axes], None], inches_high: float) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure, file = Figure((3.6, inches_high), layout="constrained"), io.StringIO()
        draw(figure.subplots())
        figure.savefig(
            file,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    svg = file.getvalue()
    return svg[svg.index("<svg") :].replace(_INK, "currentColor")
