from itertools import chain

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.community.changes import Rated, ScaleSet
from kithrec.community.scale import RatingScale
from kithrec.errors import KithrecError
from kithrec.settings import Settings
from kithrec.store.errors import InvalidRow
from kithrec.store.records import RATINGS
from kithrec.store.records.ratings import Rating
from kithrec.store.scale.imports import hold_import_scale
from kithrec.store.scale.state import read_scale_state
from kithrec.store.store import Store
from tests.databases import environment
from tests.stores import put_ratings


def create_ratings(prefix, user_count, value):
    return [Rating(f"{prefix}{number}", "x", value) for number in range(user_count)]


def get_state(store):
    with store.database.reading() as session:
        state = read_scale_state(session)
    return state.scale.top, state.is_fixed


def import_batches(store, batches, dry_run=False):
    """Return the scale that the import reports, and the store's state after each batch."""

    def read_ratings(above):
        rows = [(line, *row[:3]) for line, row in enumerate(chain(*batches), 1) if row.rating > above]
        return [list(zip(*rows, strict=True))] if rows else []

    states = []
    with hold_import_scale(store, read_ratings, dry_run=dry_run) as scale:
        for batch in batches:
            with store.writing(commit=not dry_run) as writer:
                writer.import_columns(RATINGS, [*zip(*batch, strict=True)])
            states.append(get_state(store))
    return scale, states


def test_the_scale_is_logged_before_the_ratings_that_changed_it(empty_store):
    log_position = empty_store.read_head()
    put_ratings(empty_store, [Rating("ana", "x", 4, 1)])
    assert empty_store.read_changes(log_position)[0] == [ScaleSet([5]), Rated(["ana"], ["x"], [4], [1])]
    snapshot = empty_store.read_snapshot()
    assert (snapshot.stored_scale, snapshot.ratings.positions.tolist()) == (
        RatingScale(5),
        [snapshot.log_position.position],
    )


def test_one_account_does_not_move_a_provisional_scale(empty_store):
    put_ratings(empty_store, create_ratings("user", 5, 4))
    put_ratings(empty_store, [Rating("mal", str(number), 10) for number in range(1400)])
    assert get_state(empty_store) == (5, False)


def test_a_fixed_scale_refuses_a_greater_value_but_not_a_retry(empty_store):
    rows = [*create_ratings("user", 20, 4), Rating("mal", "x", 50)]
    for _ in range(2):
        put_ratings(empty_store, rows)
    assert get_state(empty_store) == (5, True)
    assert empty_store.database.run_query("SELECT 1 FROM kithrec_scale_counts") == []
    with pytest.raises(InvalidRow, match="kithrec scale TOP") as error:
        put_ratings(empty_store, [Rating("ana", "x", -1), Rating("ana", "y", 5.5)])
    assert (error.value.row, error.value.field, empty_store.read_user_record("ana").known) == (1, "rating", False)


def test_the_configured_scale_overrides_the_stored_one_for_writes(store, settings):
    def put_rating(configured_top, value):
        with Store.open(settings.model_copy(update={"rating_scale": configured_top})) as configured_store:
            return put_ratings(configured_store, [Rating("ana", "x", value)])

    with pytest.raises(InvalidRow, match="KITHREC_RATING_SCALE"):
        put_rating(5, 6)
    put_ratings(store, create_ratings("user", 20, 4))
    assert (put_rating(10, 10).changed, put_rating(0, 500).changed) == (1, 1)


def test_a_first_import_is_judged_on_the_whole_file(empty_store):
    batches = [create_ratings("low", 30, 4), create_ratings("high", 30, 9)]
    assert import_batches(empty_store, batches, dry_run=True) == (RatingScale(10), [(0, False)] * 2)
    assert import_batches(empty_store, batches) == (RatingScale(10), [(10, True)] * 2)


def test_a_first_import_with_outliers_fixes_the_scale_at_its_end_and_can_be_repeated(empty_store):
    batches = [create_ratings("low", 30, 4), [*create_ratings("high", 30, 9), Rating("mal", "x", 99)]]
    assert import_batches(empty_store, batches) == (RatingScale(10), [(10, False)] * 2)
    assert import_batches(empty_store, batches) == (RatingScale(10), [(10, True)] * 2)


def test_repeating_an_import_counts_each_user_once(empty_store):
    for _ in range(2):
        import_batches(empty_store, [create_ratings("user", 15, 4)])
    assert get_state(empty_store) == (5, False)


def test_a_file_above_a_fixed_scale_is_refused_before_anything_is_stored(empty_store):
    put_ratings(empty_store, create_ratings("user", 20, 4))
    head = empty_store.read_head()
    with pytest.raises(KithrecError, match=r"row 3 is 9, .*kithrec scale TOP"):
        import_batches(empty_store, [create_ratings("low", 2, 4), create_ratings("high", 2, 9)])
    assert empty_store.read_head() == head


def test_the_command_shows_and_fixes_the_scale(tmp_path):
    settings = Settings(home=tmp_path / "home")

    def run_scale(*arguments):
        return CliRunner().invoke(main, ["scale", *arguments], env=environment(settings))

    assert (run_scale().exit_code, run_scale("nan").exit_code, settings.home.exists()) == (1, 2, False)
    with Store.open(settings) as store:
        put_ratings(store, [Rating("ana", "x", 4)])
        assert "5 points: a rating under 2.5 is a dislike.\nIt is provisional" in run_scale().output
        log_position = store.read_head()
        assert "10 points: a rating under 5 is a dislike.\nIt is fixed" in run_scale("10").output
        assert store.read_changes(log_position)[0] == [ScaleSet([10])]
