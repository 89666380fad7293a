"""The back-test: replay the rating history, and compare kithrec with trending and the incumbent system."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Longs
from kithrec.community.snapshot import Snapshot
from kithrec.errors import KithrecError
from kithrec.ranking.pages import Query
from kithrec.ranking.recommender import Recommender
from kithrec.training.evaluation.cache import Arrays, compute_cache_key, load_or_compute
from kithrec.training.evaluation.history import DAY, Day, History
from kithrec.training.evaluation.incumbent import IncumbentLists
from kithrec.training.evaluation.metrics import PRIMARY_METRIC, compare_with_best, compute_margin
from kithrec.training.evaluation.summary import Json
from kithrec.training.metrics import CUTOFF, compute_ndcg
from kithrec.training.pipeline import build_model
from kithrec.training.torch_process.client import start_torch_process

KITHREC, NO_TRUST, TRENDING, INCUMBENT = "kithrec", "kithrec without trust", "trending", "present system"
HALF_LIVES = (7, 1, 2, 4, 14, 30, 90, 365)  # days; the first wins ties
TUNING_DAYS = 90

RankedLists = Sequence[Sequence[int]]  # item indices, per request
Scores = Mapping[str, Mapping[str, Doubles]]  # by system and metric, for each request


@dataclass(frozen=True)
class Backtest:
    history: History
    since: float
    until: float
    retrain_days: int
    output_directory: Path
    report_progress: Callable[[str], None]

    def execute(self, incumbent: IncumbentLists | None) -> Json:
        days = list(self.history.iterate_days(self.since, self.until))
        self._validate_days(days)
        grouped = (
            list(run) for _, run in groupby(days, lambda day: (day.start - self.since) // DAY // self.retrain_days)
        )
        periods = [period for period in grouped if any(day.relevant_items for day in period)]
        tuning_days = list(self.history.iterate_days(self.since - TUNING_DAYS * DAY, self.since))
        half_life = max(
            HALF_LIVES,
            key=lambda days: _score_lists(self.history.list_trending(tuning_days, days), tuning_days)[
                PRIMARY_METRIC
            ].sum(),
        )
        with start_torch_process():
            lists: dict[str, RankedLists] = {name: list(self._replay(name, periods)) for name in (KITHREC, NO_TRUST)}
        lists[TRENDING] = self.history.list_trending(days, half_life)
        requests = [(user, day) for day in days for user in day.relevant_items]
        if incumbent:
            incumbent_lists = [incumbent.get_list_at(user, day.start) for user, day in requests]
            lists[INCUMBENT] = [
                self.history.filter_unrated(items, *request)
                for items, request in zip(incumbent_lists, requests, strict=True)
            ]
        scores = {name: _score_lists(lists[name], days) for name in lists}
        users = np.array([user for user, _ in requests])
        summary = {"first_day": days[0].date, "last_day": days[-1].date, "retrain_days": self.retrain_days}
        summary |= {"half_life": half_life, "periods": list(_summarise_periods(scores, periods))}
        if incumbent and (covered := np.array([len(items) > 0 for items in incumbent_lists])).any():
            summary["covered"] = _summarise_scores(scores, users, covered)
        return summary | _summarise_scores(scores, users, np.ones(len(users), np.bool_))

    def _validate_days(self, days: Sequence[Day]) -> None:
        if not np.isfinite(self.history.times).any():
            raise KithrecError("A back-test needs ratings with dates, and the store has none.")
        if not self.history.liked[self.history.times < self.since].any():
            raise KithrecError("There are no likes before --since to learn from. Choose a later date.")
        if not any(day.relevant_items for day in days):
            raise KithrecError("Nobody liked an already known item on the days chosen. Choose an earlier --since.")

    def _replay(self, name: str, periods: Sequence[Sequence[Day]]) -> Iterator[list[int]]:
        """Models contain user ids, so they are deleted afterwards.

        After a resumption, the first training is a cold start.
        """
        with TemporaryDirectory() as work_directory:
            for period_number, period in enumerate(periods, 1):
                self.report_progress(f"{name}: period {period_number} of {len(periods)}, from {period[0].date}")
                snapshot, ratings = self.history.get_snapshot_before(period[0], name == KITHREC), self.history.ratings
                cache_inputs = [column[: period[-1].end_index] for column in vars(ratings).values()]
                cache_inputs += [
                    *vars(snapshot.trust).values(),
                    *vars(snapshot.blocks).values(),
                    snapshot.users.private,
                ]
                path = (
                    self.output_directory
                    / f"backtest-{compute_cache_key(*cache_inputs, period[0].first_index, self.history.scale.top)}.npz"
                )
                yield from load_or_compute(
                    path, partial(self._train_and_recommend, snapshot, period, Path(work_directory))
                )["lists"].tolist()

    def _train_and_recommend(self, snapshot: Snapshot, period: Sequence[Day], work_directory: Path) -> Arrays:
        """Train as a scheduled job does, with warm start and quality gate, then recommend for each day of `period`."""
        active, scale, version = next(work_directory.iterdir(), None), self.history.scale.top, period[0].date
        manifest = build_model(
            snapshot,
            work_directory / version,
            version=version,
            scale=scale,
            active=active,
            report_progress=lambda _: None,
        )
        promoted, discarded = (
            (work_directory / version, active) if manifest.gate_result.passed else (active, work_directory / version)
        )
        if discarded:
            rmtree(discarded)
        recommender, lists = Recommender.from_snapshot(snapshot, promoted, scale=scale), []
        item_indices = {item_id: row for row, item_id in enumerate(snapshot.items.ids)}
        for day in period:
            for user in day.relevant_items:
                items = recommender.recommend(snapshot.users.ids[user], Query(CUTOFF))["items"]
                lists.append([item_indices[item["item_id"]] for item in items] + [-1] * (CUTOFF - len(items)))
            recommender.apply_change(self.history.get_day_changes(day))
        return {"lists": np.array(lists)}


def _score_lists(lists: RankedLists, days: Sequence[Day]) -> dict[str, Doubles]:
    cases = list(
        zip(lists, (relevant_items for day in days for relevant_items in day.relevant_items.values()), strict=True)
    )
    return {
        "HR@10": np.array([not relevant_items.isdisjoint(items) for items, relevant_items in cases], np.float64),
        PRIMARY_METRIC: np.array([compute_ndcg(items, relevant_items) for items, relevant_items in cases], np.float64),
    }


def _summarise_periods(scores: Scores, periods: Sequence[Sequence[Day]]) -> Iterator[Json]:
    end = 0
    for period in periods:
        start, end = end, end + sum(len(day.relevant_items) for day in period)
        means = {name: float(metrics[PRIMARY_METRIC][start:end].mean()) for name, metrics in scores.items()}
        yield {"first_day": period[0].date, "requests": end - start, PRIMARY_METRIC: means}


def _summarise_scores(scores: Scores, users: Longs, mask: Flags) -> Json:
    """Means are over requests. A user's requests are correlated, so intervals and tests use the user as the unit."""
    _, owners, counts = np.unique(users[mask], return_inverse=True, return_counts=True)

    def summarise_metric(name: str, metric: str) -> Json:
        values, reference = scores[name][metric][mask], scores[KITHREC][metric][mask]
        by_user, reference_by_user = (np.bincount(owners, each) / counts.mean() for each in (values, reference))
        margin = compute_margin(by_user - values.mean() * counts / counts.mean())
        return {"mean": float(values.mean()), "margin": margin} | (
            {} if name == KITHREC else compare_with_best(by_user, {KITHREC: reference_by_user})
        )

    systems = {name: {metric: summarise_metric(name, metric) for metric in scores[name]} for name in scores}
    return {"requests": len(owners), "users": len(counts), "systems": systems}
