"""The report's tables as text, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kithrec.training.evaluation.metrics import GAINS, PRIMARY_METRIC
from kithrec.training.evaluation.summary import GROUP_BASELINE, RANKINGS, Json

TITLES = {"sampled": "among sampled negatives", "whole": "over the whole catalogue"}
SYMBOLS = {"K": "K", "gamma": "γ", "tau": "τ"}
NAMES = {"paper": "paper preset", "default": "default preset", "served": "served ranking"}
DEFAULT_METRICS = [f"{gain}@10" for gain in GAINS]


@dataclass(frozen=True)
class Cell:
    text: str
    margin: str = ""
    best: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def build_data_table(data: Json) -> Table:
    cells = [Cell(f"{value:.4%}" if "density" in name else f"{value:,}") for name, value in data.items()]
    return Table("The data, after the filters", [name.replace("_", " ") for name in data], [cells])


def build_model_tables(models: Json, metrics: Sequence[str] = DEFAULT_METRICS) -> list[Table]:
    return [
        build_metric_table(
            f"Ranking {TITLES[ranking]}", "model", {n: row[ranking] for n, row in models.items()}, metrics
        )
        for ranking in RANKINGS
        if models
    ]


def build_group_table(groups: Json) -> Table:
    rows: dict[str, Json] = {}
    for group, group_summary in groups.items():
        for name, row in group_summary["models"].items():
            rows.setdefault(name, {})[f"{group} ({group_summary['users']:,})"] = row["sampled"][PRIMARY_METRIC]
    columns = list(next(iter(rows.values())))
    table = build_metric_table(
        f"{PRIMARY_METRIC} {TITLES['sampled']}, by training ratings (users)", "model", rows, columns
    )
    gains = [
        [Cell(f"{get_label(name)} over {GROUP_BASELINE}"), *(Cell(_format_gain(row[column])) for column in columns)]
        for name, row in rows.items()
        if "gain" in row[columns[0]]
    ]
    return Table(table.title, table.header, [*table.rows, *gains])


def build_variant_tables(summary: Json, kind: str) -> Iterator[Table]:
    """One table for each of the "ablations" or of the "sweeps"."""
    for section, variants in summary[kind].items():
        rows = {
            name: row["sampled"] | {f"whole {PRIMARY_METRIC}": row["whole"][PRIMARY_METRIC]}
            for name, row in variants.items()
        }
        title = f"Sweep of {get_label(section)}" if kind == "sweeps" else f"Ablations of the {get_label(section)}"
        first_header = get_label(section) if kind == "sweeps" else "variant"
        yield build_metric_table(title, first_header, rows, ["HR@10", PRIMARY_METRIC, f"whole {PRIMARY_METRIC}"])


def build_tuning_table(tuning: Json) -> Table:
    rows = [
        [name, str(len(trials)), format_settings(trials[0]["settings"]), f"{trials[0]['validation']:.4f}"]
        for name, trials in tuning.items()
    ]
    header = ["baseline", "trials", "chosen", f"validation {PRIMARY_METRIC}"]
    return Table("Tuning", header, [[Cell(text) for text in row] for row in rows])


def build_metric_table(title: str, first_header: str, rows: Mapping[str, Json], columns: Sequence[str]) -> Table:
    """If rows were compared with a competitor, the last column gives the gain in the primary metric."""
    best = {column: max(row[column]["mean"] for row in rows.values()) for column in columns}
    compared = any("gain" in row.get(PRIMARY_METRIC, {}) for row in rows.values())
    body = [
        [Cell(get_label(name)), *(_format_cell(row[column], best[column]) for column in columns)]
        + ([Cell(_format_gain(row[PRIMARY_METRIC], named=True))] if compared else [])
        for name, row in rows.items()
    ]
    return Table(title, [first_header, *columns] + [f"gain in {PRIMARY_METRIC}"] * compared, body)


def get_label(name: str) -> str:
    return (NAMES | SYMBOLS).get(name, name)


def format_settings(settings: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in settings.items())


def _format_cell(figure: Json, best: float) -> Cell:
    margin = "" if figure["margin"] is None else f"±{figure['margin']:.4f}"
    return Cell(f"{figure['mean']:.4f}", margin, best=figure["mean"] == best > 0)


def _format_gain(figure: Json, named: bool = False) -> str:
    if figure.get("gain") is None:
        return ""
    rival = f" against {get_label(figure['versus'])}" if named else ""
    p = figure["p"]
    return f"{figure['gain']:+.1%}{rival}" + ("" if p is None else ", p < 0.001" if p < 0.001 else f", p = {p:.3f}")
