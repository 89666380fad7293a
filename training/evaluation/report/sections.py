"""The sections of each report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kithrec.training.evaluation.metrics import METRICS, PRIMARY_METRIC
from kithrec.training.evaluation.report import plots, tables
from kithrec.training.evaluation.report.tables import TITLES, Table, get_label
from kithrec.training.evaluation.summary import RANKINGS, Json


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    tables: Sequence[Table]
    plots: Sequence[str] = ()  # SVG
    collapsed_tables: Sequence[Table] = ()  # only in the HTML page


def build_study_sections(summary: Json) -> Iterator[Section]:
    protocol, models = summary["protocol"], summary["models"]
    yield Section(
        "Data",
        "Every rating counts as one interaction. Each user's last item is hidden for the test, and the one before it "
        "for validation.",
        [tables.build_data_table(summary["data"])],
    )
    if models:
        seeds = "One seed, so no intervals." if protocol["seeds"] == 1 else f"Means of {protocol['seeds']} seeds ± 95%."
        tuned = f"Each baseline had {protocol['trials']} tuning trials." if protocol["trials"] else "Nothing was tuned."
        yield Section(
            "Models",
            f"{seeds} {tuned} A tie counts against the hidden item. The sampled negatives are {protocol['negatives']} "
            "for each user. A gain is over the best baseline, with a paired t-test over users.",
            tables.build_model_tables(models),
            [plots.plot_bars(TITLES[ranking].capitalize(), models, ranking, PRIMARY_METRIC) for ranking in RANKINGS],
            tables.build_model_tables(models, METRICS)
            + [tables.build_tuning_table(summary["tuning"])] * bool(summary["tuning"]),
        )
    if sweeps := summary["sweeps"]:
        yield Section(
            "Sweeps",
            "The paper's figure 3, on the paper preset: the neighbours sampled (K), the weight of the social loss (γ) "
            "and the item margin (τ). The paper finds a peak in each.",
            list(tables.build_variant_tables(summary, "sweeps")),
            [plots.plot_sweep(sweep, rows) for sweep, rows in sweeps.items()],
        )
    if groups := summary["groups"]:
        yield Section(
            "Cold start",
            "The paper's figure 4. It finds that the gain over LRML is largest for users with the fewest ratings.",
            [tables.build_group_table(groups)],
            [plots.plot_groups(groups)],
        )
    if ablations := summary["ablations"]:
        yield Section(
            "Ablations",
            "The paper's figure 5. RML-Avg takes means in place of all attention, RML-IGATs keeps attention among "
            "items, RML-SGATs keeps it among friends, and DGATs scores by inner product. "
            "“No trust” shows what trust edges are worth.",
            list(tables.build_variant_tables(summary, "ablations")),
            [
                plots.plot_bars(f"Ablations of the {get_label(model)}", rows, "sampled", metric)
                for model, rows in ablations.items()
                for metric in ("HR@10", PRIMARY_METRIC)
            ],
        )


def build_backtest_sections(summary: Json) -> Iterator[Section]:
    periods, columns = summary["periods"], ["HR@10", PRIMARY_METRIC]
    shown = [tables.build_metric_table(f"All {summary['requests']:,} requests", "lists", summary["systems"], columns)]
    if covered := summary.get("covered"):
        title = f"The {covered['requests']:,} requests for which the present system had a list"
        shown.append(tables.build_metric_table(title, "lists", covered["systems"], columns))
    series_by_name = {name: [period[PRIMARY_METRIC][name] for period in periods] for name in summary["systems"]}
    yield Section(
        f"Back-test, {summary['first_day']} to {summary['last_day']}",
        "Each day, every user who went on to like an item that was already known is asked for ten; then the day's "
        f"ratings arrive. kithrec retrains every {summary['retrain_days']} days. Trending has a half-life of "
        f"{summary['half_life']} days, the best on the days before. Trust edges have no dates, so all of them count "
        "from the start, which may flatter them. Intervals (95%) and paired t-tests are over users.",
        shown,
        [plots.plot_time_series([period["first_day"] for period in periods], series_by_name)],
    )
