import numpy as np
import pytest
import pytrec_eval
import torch

from kithrec.community.generate import generate_community
from kithrec.training.evaluation.metrics import (
    CUTOFFS,
    MAX_RANK,
    compare_with_best,
    compute_margin,
    compute_metric,
    compute_paired_p_value,
)
from kithrec.training.evaluation.ranks import Validator, rank_test_items
from kithrec.training.evaluation.served import find_rank
from kithrec.training.evaluation.split import split_leave_one_out


@pytest.fixture(scope="module")
def split():
    return split_leave_one_out(
        generate_community(user_count=600, item_count=2000, rating_count=15_000, edge_count=4000).snapshot
    )


def test_every_metric_in_both_rankings_agrees_with_trec_eval(split):
    rng, users = np.random.default_rng(0), np.arange(split.user_count)
    scores = rng.normal(size=(split.user_count, split.item_count))
    scores[users, split.test] += 2.5
    negatives, seen = split.sample_negatives(0), split.add_to_training(split.validation).toarray()
    ranks = rank_test_items(lambda users, items: torch.tensor(scores[users[:, None], items]), split, negatives)
    sampled = np.column_stack([negatives, split.test])
    relevant_items = {str(user): {str(split.test[user]): 1} for user in users}
    evaluator = pytrec_eval.RelevanceEvaluator(relevant_items, {"recip_rank", "success.5,10,20", "ndcg_cut.5,10,20"})
    for values, candidates in zip(ranks, (sampled, [np.flatnonzero(row == 0) for row in seen]), strict=True):
        ordered = [items[np.argsort(-scores[user, items])] for user, items in enumerate(candidates)]
        for cutoff in CUTOFFS:
            run = {str(u): {str(item): scores[u, item] for item in ordered[u][:cutoff]} for u in users}
            other_values = evaluator.evaluate(run)
            for gain, name in ("HR", f"success_{cutoff}"), ("MRR", "recip_rank"), ("NDCG", f"ndcg_cut_{cutoff}"):
                expected = [other_values[str(user)][name] for user in users]
                assert 0.05 < np.mean(expected) < 0.95
                assert compute_metric(f"{gain}@{cutoff}", values) == pytest.approx(expected)


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf])
def test_constant_scores_rank_the_test_item_last(split, value):
    def score_constant(block, items):
        return torch.full((block.stop - block.start, items.shape[-1]), value)

    assert (
        rank_test_items(lambda _, items: torch.full(items.shape, value), split, split.sample_negatives(0)) == MAX_RANK
    ).all()
    assert Validator(split, "cpu")(score_constant) == 0


def test_validation_is_perfect_for_a_model_that_puts_only_known_items_above_the_validation_item(split):
    scores = torch.tensor((split.add_to_training(split.validation) + split.training).toarray())

    def score(block, items):
        return scores[block].gather(1, items.expand(block.stop - block.start, -1))

    assert Validator(split, "cpu")(score) == 1


def test_a_tie_in_a_served_page_counts_against_the_hidden_item():
    page = {"items": [{"item_id": id_, "score": score} for id_, score in zip("abcd", [3, 2, 2, 1], strict=True)]}
    assert [find_rank(page, id_) for id_ in "abcdz"] == [0, 2, 2, 3, MAX_RANK]


def test_the_interval_and_the_paired_test_match_students_sleep_data():
    first = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
    second = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
    assert compute_paired_p_value(second, first) == pytest.approx(0.002833, abs=1e-6)
    assert compute_margin(second - first) == pytest.approx(2.4598858 - 1.58)


def test_there_is_no_interval_for_one_value_and_no_test_or_gain_with_nothing_to_compare():
    assert compute_margin(np.array([0.3])) is None
    assert compare_with_best(np.zeros(5), {"rival": np.zeros(5)}) == {"versus": "rival", "gain": None, "p": None}


def test_a_gain_is_relative_to_the_best_competitor():
    comparison = compare_with_best(np.array([1, 0.5]), {"weak": np.array([0.0, 0.1]), "strong": np.array([0.5, 0.5])})
    assert (comparison["versus"], comparison["gain"]) == ("strong", 0.5)
