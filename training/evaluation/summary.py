"""A study's results as plain data: the JSON report, from which the tables and plots are rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from kithrec.community.arrays import Longs
from kithrec.training.evaluation.catalogue import KITHREC_MODELS, SEARCH_SPACES, StudyConfig
from kithrec.training.evaluation.metrics import (
    METRICS,
    PRIMARY_METRIC,
    compare_with_best,
    compute_margin,
    compute_metric,
)
from kithrec.training.evaluation.split import NEGATIVE_COUNT, Split
from kithrec.training.evaluation.study import StudyResults

Json = dict[str, Any]

RANKINGS = ("sampled", "whole")  # among the sampled negatives, and over the whole catalogue
GROUPS = {"under 6": 0, "6–20": 6, "21–35": 21, "over 35": 36}  # each group's minimum number of training ratings
GROUP_BASELINE = "LRML"


def summarise_study(split: Split, config: StudyConfig, results: StudyResults) -> Json:
    ranks: dict[str, dict[str, Longs]] = {}  # by section and name: [seeds, rankings, users]
    details: dict[tuple[str, str], Json] = {}
    for entry, runs in results.entries:
        ranks.setdefault(entry.section, {})[entry.name] = np.stack([run["ranks"] for run in runs])
        seconds = float(np.mean([run["seconds"] for run in runs]))
        details[entry.section, entry.name] = {"settings": entry.settings, "seeds": len(runs), "seconds": seconds}

    def summarise_section(section: str, compared: Sequence[str], competitors: Sequence[str]) -> Json:
        table = ranks.get(section, {})
        competitor_ranks = {name: table[name] for name in competitors if name in table}
        return {
            name: details[section, name]
            | _summarise_rankings(table[name], competitor_ranks if name in compared else {}, METRICS)
            for name in table
        }

    return {
        "data": compute_statistics(split),
        "protocol": asdict(config) | {"negatives": NEGATIVE_COUNT},
        "models": summarise_section("models", KITHREC_MODELS, list(SEARCH_SPACES)),
        "groups": _summarise_groups(split, ranks.get("models", {})),
        "ablations": {model: summarise_section(model, list(ranks[model])[1:], [model]) for model in config.ablated},
        "sweeps": {sweep: summarise_section(sweep, (), ()) for sweep in config.sweeps},
        "tuning": {
            model: [{"settings": settings, "validation": quality} for settings, quality in results.trials[model]]
            for model in SEARCH_SPACES
            if model in results.trials
        },
    }


def compute_statistics(split: Split) -> Json:
    """The paper's table 1, after the filters."""
    ratings, edges = len(split.train_items) + 2 * split.user_count, len(split.trusters)
    return {
        "users": split.user_count,
        "items": split.item_count,
        "ratings": ratings,
        "trust_edges": edges,
        "rating_density": ratings / (split.user_count * split.item_count),
        "trust_density": edges / split.user_count**2,
    }


def _summarise_groups(split: Split, models: Mapping[str, Longs]) -> Json:
    group_indices = np.digitize(np.diff(split.training.indptr), list(GROUPS.values())) - 1
    groups = {}
    for group_index, group in enumerate(GROUPS):
        if models and (members := group_indices == group_index).any():
            competitors = {name: ranks[..., members] for name, ranks in models.items() if name == GROUP_BASELINE}
            groups[group] = {
                "users": int(members.sum()),
                "models": {
                    name: _summarise_rankings(
                        ranks[..., members], competitors if name in KITHREC_MODELS else {}, [PRIMARY_METRIC]
                    )
                    for name, ranks in models.items()
                },
            }
    return groups


def _summarise_rankings(ranks: Longs, competitors: Mapping[str, Longs], metrics: Sequence[str]) -> Json:
    return {
        ranking: {
            metric: _summarise_metric(
                metric, ranks[:, index], {name: other_ranks[:, index] for name, other_ranks in competitors.items()}
            )
            for metric in metrics
        }
        for index, ranking in enumerate(RANKINGS)
    }


def _summarise_metric(metric: str, ranks: Longs, competitors: Mapping[str, Longs]) -> Json:
    """The interval is over seeds. The test is over users, averaged over seeds, against the metric's best competitor."""
    gains = compute_metric(metric, ranks)
    summary = {"mean": float(gains.mean()), "margin": compute_margin(gains.mean(1))}
    return summary | compare_with_best(
        gains.mean(0), {name: compute_metric(metric, other_ranks).mean(0) for name, other_ranks in competitors.items()}
    )
