"""The paper's figures 3 to 5, and the back-test's time series, as SVG."""

from collections.abc import Mapping, Sequence
from datetime import date
from io import StringIO

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from kithrec.training.evaluation.catalogue import KITHREC_MODELS
from kithrec.training.evaluation.metrics import PRIMARY_METRIC
from kithrec.training.evaluation.report.tables import get_label
from kithrec.training.evaluation.summary import GROUP_BASELINE, Json

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")  # Okabe and Ito's colour-blind-safe palette
GREY = "#9aa3ad"


def plot_sweep(sweep: str, rows: Json) -> str:
    axes = _create_axes(f"Sweep of {get_label(sweep)}", width=3.6)
    means, margins = _get_means_and_margins([row["sampled"][PRIMARY_METRIC] for row in rows.values()])
    axes.errorbar(list(rows), means, margins, marker="o", capsize=3, color=COLOURS[0])
    axes.set(xlabel=get_label(sweep), ylabel=PRIMARY_METRIC)
    return _render_svg(axes)


def plot_groups(groups: Json) -> str:
    axes = _create_axes("Users by their number of training ratings", width=8)
    present = next(iter(groups.values()))["models"]
    shown = [name for name in (GROUP_BASELINE, *KITHREC_MODELS) if name in present] or list(present)
    for index, name in enumerate(shown):
        means, margins = _get_means_and_margins(
            [group["models"][name]["sampled"][PRIMARY_METRIC] for group in groups.values()]
        )
        positions = np.arange(len(groups)) + (index - (len(shown) - 1) / 2) * 0.8 / len(shown)
        axes.bar(
            positions, means, 0.75 / len(shown), yerr=margins, label=get_label(name), color=_get_colour(name, index)
        )
    axes.set_xticks(range(len(groups)), list(groups))
    axes.set(ylabel=PRIMARY_METRIC)
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return _render_svg(axes)


def plot_bars(title: str, rows: Json, ranking: str, metric: str) -> str:
    axes = _create_axes(title, width=5.4, height=1.1 + 0.27 * len(rows))
    means, margins = _get_means_and_margins([row[ranking][metric] for row in rows.values()])
    colours = [_get_colour(name) if name in KITHREC_MODELS else GREY for name in rows]
    bars = axes.barh([get_label(name) for name in rows], means, xerr=margins, color=colours)
    axes.bar_label(bars, fmt="%.4f", padding=3, fontsize=9)
    axes.set(xlabel=metric, xmargin=0.16)
    axes.invert_yaxis()
    return _render_svg(axes)


def plot_time_series(starts: Sequence[str], series_by_name: Mapping[str, Sequence[float]]) -> str:
    axes = _create_axes("Each period between two trainings", width=9)
    days = np.array([date.fromisoformat(start) for start in starts])
    for colour, (name, series) in zip(COLOURS, series_by_name.items(), strict=False):
        axes.plot(days, series, marker="o", label=name, color=colour)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.set(ylabel=PRIMARY_METRIC, ylim=(0, None))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return _render_svg(axes)


def _get_colour(name: str, index: int = 0) -> str:
    if name in KITHREC_MODELS:
        return COLOURS[::-1][2 + KITHREC_MODELS.index(name)]
    return GREY if name == GROUP_BASELINE else f"C{index}"


def _get_means_and_margins(figures: Sequence[Json]) -> tuple[list[float], list[float]]:
    return [figure["mean"] for figure in figures], [figure["margin"] or 0 for figure in figures]


def _create_axes(title: str, width: float, height: float = 3) -> Axes:
    axes = Figure((width, height), layout="constrained").subplots()
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _render_svg(axes: Axes) -> str:
    """Text is kept as searchable SVG text. A fixed hash salt makes the output deterministic."""
    assert isinstance(axes.figure, Figure)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": axes.get_title("left")}), StringIO() as text:
        axes.figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return "<svg" + text.getvalue().partition("<svg")[2]
