"""The back-test's data for each day, and the incumbent system's lists."""

import numpy as np
import pytest

from kithrec.errors import KithrecError
from kithrec.training.evaluation.history import History
from kithrec.training.evaluation.incumbent import UNKNOWN, IncumbentLists
from tests.training.evaluation.communities import DAY, create_snapshot

# (user, item, value, day), not in order of time. User 4 is ignored.
RATINGS = [
    *[(0, 1, 5, 21.5), (0, 3, 5, 21.6), (1, 2, 1, 21), (3, 0, 5, 25), (3, 3, 4, 25), (4, 2, 5, 21)],
    *[(0, 0, 5, 1), (1, 0, 5, 1), (2, 0), (2, 1, 4, 19), (2, 2, 1, 20), (4, 4, 5, 20)],
]
SNAPSHOT = create_snapshot(RATINGS, [(0, 1)], ignored=[4])
HISTORY = History(SNAPSHOT, 5)
FIRST, SECOND = HISTORY.iterate_days(21 * DAY, np.inf)


def test_the_relevant_items_are_the_days_likes_of_known_items():
    assert (FIRST.date, FIRST.relevant_items) == ("1970-01-22", {0: {1}})
    assert (SECOND.date, SECOND.relevant_items) == ("1970-01-26", {3: {0, 3}})
    assert list(HISTORY.iterate_days(21 * DAY, 25 * DAY)) == [FIRST]


def test_training_sees_nothing_of_the_day_or_after_and_the_days_ratings_then_arrive():
    known = HISTORY.get_snapshot_before(FIRST, trust=True)
    assert (len(known.ratings), np.nanmax(known.ratings.times), known.log_position.position) == (5, 20 * DAY, 5)
    assert (len(known.trust), len(HISTORY.get_snapshot_before(FIRST, trust=False).trust)) == (1, 0)
    arrived = HISTORY.get_day_changes(FIRST)
    assert (arrived.user_ids, arrived.item_ids, arrived.values) == (["u1", "u0", "u0"], ["i2", "i1", "i3"], [1, 5, 5])


def test_trending_counts_earlier_likes_by_their_age_and_leaves_out_what_the_user_rated():
    assert HISTORY.list_trending([FIRST, SECOND], half_life=1) == [[1], [1, 3, 0]]
    assert HISTORY.list_trending([SECOND], half_life=365) == [[1, 0, 3]]


def read_lists(tmp_path, text, **columns):
    (path := tmp_path / "lists").write_text(text)
    return IncumbentLists.read(path, columns, SNAPSHOT)


@pytest.mark.parametrize(
    "text",
    [
        "user_id,item_id\nu0,i2\nu1,i0\nu0,gone\nu0,i2\nu0,i1\n",
        "userId;position;movieId\nu0;10;i1\nu0;0;i2\nu0;2;gone\n",
        '{"user": "u0", "item": "i1", "score": 0.25}\n{"user": "u0", "item": "i2", "score": 1.5}\n'
        '{"user": "u0", "item": "gone", "score": 0.3}\n',
    ],
)
def test_a_list_is_ordered_by_rank_or_score_or_as_written_and_unknown_items_keep_their_place(tmp_path, text):
    assert read_lists(tmp_path, text).get_list_at(0, 0).tolist() == [2, UNKNOWN, 1]


def test_a_dated_list_counts_only_from_when_it_was_made(tmp_path):
    lists = read_lists(tmp_path, "user_id,item_id,made\nu0,i2,1970-01-09\nu0,i1,1970-01-03\n", timestamp="made")
    assert [lists.get_list_at(0, day * DAY).tolist() for day in (1, 2, 7, 8)] == [[], [1], [1], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("user_id,item_id,rank\nu0,i1,1\nu0,i2,top\n", "row 3: rank 'top' is not a number"),
        ("user_id,item_id\nstranger,i1\n", "No row"),
        ('{"user_id": "u0", "items": ["i1"]}\n{"user_id": "u1", "items": []}\n', "rows of user_id and item_id"),
    ],
)
def test_an_invalid_list_file_is_rejected(tmp_path, text, message):
    with pytest.raises(KithrecError, match=message):
        read_lists(tmp_path, text)
