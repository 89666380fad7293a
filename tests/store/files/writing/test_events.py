import json

from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from tests.stores import put_ratings, read_items

TIME = "2024-01-02T00:00:00Z"


def to_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_only_positive_events_become_likes_and_no_event_replaces_a_rating(desk):
    put_ratings(desk.store, [Rating("ana", "rated", 2, 1e9), Rating("ana", "liked", None, 1e9)])
    events = ["star a", "read a", "dislike b", "view c", "read d", "teleport e", "purchase rated", "read liked"]
    records = (
        {"FeedbackType": type_, "UserId": "ana", "ItemId": item, "Value": 0, "Timestamp": TIME, "Comment": ""}
        for type_, item in map(str.split, events)
    )
    report = desk.load("events", to_json_lines(*records))
    assert {row[1]: row[2] for row in desk.rows("ratings")} == {"rated": 2, "liked": None, "a": None, "b": -1, "d": 0}
    assert +report.skipped == {"event type view": 1, "unknown event type teleport": 1}


def test_gorse_exports_import_as_they_are(desk):
    desk.load("users", to_json_lines(*({"UserId": id_, "Labels": {"age": 3}, "Comment": ""} for id_ in ("ana", "bo"))))
    item = {"ItemId": "a", "IsHidden": True, "Categories": ["x"], "Timestamp": TIME, "Labels": None, "Comment": ""}
    desk.load("items", to_json_lines(item))
    desk.load(
        "items",
        "item_id,is_hidden,categories,time_stamp,labels,description\r\n"
        'b,false,x|y,2020-01-01 01:01:01.000000001 +0000 UTC,null,"two\r\nlines"\r\n',
    )
    desk.load(
        "events",
        "feedback_type,user_id,item_id,time_stamp\r\n"
        "star,ana,a,2024-01-02 08:00:00 +0800 CST\r\nwant,ana,b,0001-01-01 00:00:00 +0000 UTC\r\n",
        meanings={"want": "like"},
    )
    assert desk.store.find_users("") == ["ana", "bo"]
    assert read_items(desk.store, ["a", "b"]) == {
        "a": Item("a", None, ["x"], True),
        "b": Item("b", None, ["x", "y"], False),
    }
    assert desk.rows("ratings") == [("ana", "a", None, 1704153600), ("ana", "b", None, None)]
