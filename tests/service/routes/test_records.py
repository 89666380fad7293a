import time

import pytest

from tests.servers import encode_path_segment
from tests.service.api_utils import (
    ITEM_IDS,
    LATEST_TIMESTAMP,
    assert_problem,
    get_item_ids,
    get_named_user_ids,
    post_ratings,
    post_trust,
)

UNUSUAL_IDS = [
    "a/recommendations",
    "a%2Fb",
    "100%",
    "a+b c&d=e?f#g",
    "..",
    " ",
    "Жанна/名前/🙂",
    "a\nb",
    "007",
    "é" * 256,
]


def get_user_record(service, user):
    return service.request_json("GET", f"/users/{encode_path_segment(user)}")


def get_suggested_ids(service, user):
    return {
        entry["user_id"]
        for entry in service.request_json("GET", f"/users/{user}/trust-suggestions", limit=1000)["users"]
    }


@pytest.fixture
def connected_ids(service, new_ids):
    """Ana trusts Ben, who likes a book, and Cy trusts Ana."""
    post_ratings(service, new_ids.ben, new_ids.book, ITEM_IDS[0])
    post_trust(service, new_ids.ana, new_ids.ben)
    post_trust(service, new_ids.cy, new_ids.ana)
    assert get_influence(service, new_ids) == (True, True)
    return new_ids


def get_influence(service, new_ids):
    """Return whether Ben is named in Ana's reasons, and whether he is suggested to Cy."""
    return new_ids.ben in get_named_user_ids(
        service.get_page(new_ids.ana, explain=True, limit=1000)
    ), new_ids.ben in get_suggested_ids(service, new_ids.cy)


@pytest.mark.parametrize("unusual_id", UNUSUAL_IDS, ids=range(len(UNUSUAL_IDS)))
def test_any_text_is_an_id_in_bodies_paths_and_queries(service, new_ids, unusual_id):
    post_ratings(service, unusual_id, unusual_id, new_ids.book)
    assert (get_user_record(service, unusual_id)["user_id"], len(get_user_record(service, unusual_id)["ratings"])) == (
        unusual_id,
        2,
    )
    assert service.get_page(unusual_id)["source"] == "personal"
    assert unusual_id in service.get_recommended_ids(new_ids.ana, limit=1000)
    assert unusual_id not in service.get_recommended_ids(new_ids.ana, limit=1000, exclude=unusual_id)
    assert new_ids.book in get_item_ids(
        service.request_json("GET", f"/items/{encode_path_segment(unusual_id)}/similar")
    )
    assert (
        service.request_json("POST", f"/users/{encode_path_segment(unusual_id)}/rank", {"item_ids": [unusual_id]})[
            "source"
        ]
        == "personal"
    )
    service.request_json("DELETE", "/ratings", user_id=unusual_id, item_id=unusual_id)
    assert [rating["item_id"] for rating in get_user_record(service, unusual_id)["ratings"]] == [new_ids.book]
    service.request_json("DELETE", f"/users/{encode_path_segment(unusual_id)}")
    assert get_user_record(service, unusual_id)["erased"]


def test_a_json_integer_means_its_decimal_text(service):
    post_ratings(service, 70, 10**30)
    assert [rating["item_id"] for rating in get_user_record(service, "70")["ratings"]] == [str(10**30)]
    assert get_user_record(service, "070")["ratings"] == []


def test_the_record_holds_all_that_is_stored(service, new_ids):
    rows = [
        {"item_id": new_ids.liked, "rating": 4.5, "timestamp": "2024-01-02T04:04:05+01:00"},
        {"item_id": new_ids.seen, "seen": True, "timestamp": "20240102"},
        {"item_id": new_ids.plain, "rating": None, "timestamp": "1704164645.5"},
    ]
    assert service.request_json("POST", "/ratings", [{"user_id": new_ids.ana} | row for row in rows]) == {"accepted": 3}
    post_trust(service, new_ids.ana, new_ids.ben)
    post_trust(service, new_ids.cy, new_ids.ana)
    service.request_json("POST", "/blocks", {"blocker_id": new_ids.ana, "blocked_id": new_ids.mal})
    service.request_json("POST", "/users", {"user_id": new_ids.ana, "private": True})
    service.request_json("POST", "/users", {"user_id": new_ids.ana, "ignored": False})
    assert get_user_record(service, new_ids.ana) == {
        "user_id": new_ids.ana,
        "private": True,
        "ignored": False,
        "erased": False,
        "ratings": [
            {"item_id": new_ids.liked, "rating": 4.5, "seen": False, "timestamp": 1704164645},
            {"item_id": new_ids.seen, "rating": 0, "seen": True, "timestamp": 1704153600},
            {"item_id": new_ids.plain, "rating": None, "seen": False, "timestamp": 1704164645.5},
        ],
        "trusts": [new_ids.ben],
        "trusted_by": [new_ids.cy],
        "blocks": [new_ids.mal],
    }


def test_a_late_retry_does_not_undo_a_newer_rating(service, new_ids):
    for rating, timestamp in ((2, LATEST_TIMESTAMP - 9), (5, LATEST_TIMESTAMP), (2, LATEST_TIMESTAMP - 9)):
        assert post_ratings(service, new_ids.ana, new_ids.book, rating=rating, timestamp=timestamp) == {"accepted": 1}
    assert get_user_record(service, new_ids.ana)["ratings"][0]["rating"] == 5


def test_an_undated_rating_gets_the_time_of_arrival_and_keeps_it_when_repeated(service, new_ids):
    send_time = time.time()
    post_ratings(service, new_ids.ana, new_ids.book, timestamp=None)
    [first] = get_user_record(service, new_ids.ana)["ratings"]
    post_ratings(service, new_ids.ana, new_ids.book, timestamp=None)
    assert get_user_record(service, new_ids.ana)["ratings"] == [first]
    assert send_time - 60 < first["timestamp"] < time.time() + 60
    service.request_json("DELETE", "/ratings", user_id=new_ids.ana, item_id=new_ids.book)


@pytest.mark.parametrize(
    "invalid_fields", [{"timestamp": time.time() + 2 * 86_400}, {"rating": "good"}], ids=["ahead", "text"]
)
def test_a_list_is_stored_atomically(service, new_ids, invalid_fields):
    valid_row = {"user_id": new_ids.ana, "item_id": new_ids.book}
    [error] = assert_problem(service.post("/ratings", json=[valid_row, valid_row | invalid_fields]), 422)["errors"]
    assert (error["row"], error["field"]) == (1, *invalid_fields)
    assert get_user_record(service, new_ids.ana)["ratings"] == []


@pytest.mark.parametrize("rating_fields", [{"rating": 1}, {"rating": 0}, {"seen": True}], ids=str)
def test_a_dislike_or_a_seen_flag_hides_the_item_and_endorses_nothing(service, new_ids, rating_fields):
    post_ratings(service, new_ids.ben, ITEM_IDS[5], **rating_fields)
    post_trust(service, new_ids.ana, new_ids.ben)
    assert ITEM_IDS[5] not in service.get_recommended_ids(new_ids.ben, limit=1000)
    assert not get_named_user_ids(service.get_page(new_ids.ana, explain=True, limit=1000))


@pytest.mark.parametrize("setting", ["private", "ignored"])
def test_a_private_or_ignored_user_is_neither_named_nor_suggested(service, connected_ids, setting):
    service.request_json("POST", "/users", {"user_id": connected_ids.ben, setting: True})
    assert get_influence(service, connected_ids) == (False, False)
    assert service.get_page(connected_ids.ben)["source"] == "personal"
    service.request_json("POST", "/users", {"user_id": connected_ids.ben, setting: False})
    assert get_influence(service, connected_ids) == (True, True)


def test_a_block_separates_two_users_both_ways_until_it_is_deleted(service, connected_ids):
    blocks = [
        {"blocker_id": connected_ids.ben, "blocked_id": connected_ids.ana},
        {"blocker_id": connected_ids.cy, "blocked_id": connected_ids.ben},
    ]
    service.request_json("POST", "/blocks", blocks)
    assert get_influence(service, connected_ids) == (False, False)
    for block in blocks:
        service.request_json("DELETE", "/blocks", **block)
    assert get_influence(service, connected_ids) == (True, True)


def test_an_erased_user_is_removed_and_skipped_until_registered_again(service, connected_ids):
    assert service.delete(f"/users/{connected_ids.ben}").status_code == 204
    assert get_influence(service, connected_ids) == (False, False)
    assert (
        get_user_record(service, connected_ids.ben)["ratings"],
        get_user_record(service, connected_ids.ana)["trusts"],
    ) == ([], [])
    assert service.get_page(connected_ids.ben)["source"] == "popular"
    assert post_ratings(service, connected_ids.ben, connected_ids.book) == {"accepted": 0, "skipped": 1}
    assert post_trust(service, connected_ids.ana, connected_ids.ben, connected_ids.cy) == {"accepted": 1, "skipped": 1}
    assert connected_ids.ben not in service.read_log()
    service.request_json("POST", "/users", {"user_id": connected_ids.ben})
    assert post_ratings(service, connected_ids.ben, connected_ids.book) == {"accepted": 1}
    assert get_user_record(service, connected_ids.ben)["trusted_by"] == []


def test_a_rating_above_the_scale_is_rejected_with_its_row_and_the_remedy(service, new_ids):
    rows = [{"user_id": new_ids.ana, "item_id": item_id, "rating": value} for item_id, value in (("x", 5), ("y", 50))]
    [error] = assert_problem(service.post("/ratings", json=rows), 422)["errors"]
    assert (error["row"], error["field"], "kithrec scale TOP" in error["detail"]) == (1, "rating", True)
    assert get_user_record(service, new_ids.ana)["ratings"] == []


def test_subject_access_shows_removals(service, new_ids):
    assert "removals" not in get_user_record(service, new_ids.ana)
    service.request_json("DELETE", "/trust", truster_id=new_ids.ana, trustee_id=new_ids.ben)
    expected = {"kind": "trusts", "target_id": new_ids.ben, "removed_at": pytest.approx(time.time(), abs=60)}
    assert get_user_record(service, new_ids.ana)["removals"] == [expected]
