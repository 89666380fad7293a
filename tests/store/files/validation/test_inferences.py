"""An inference that the data contradicts stops the import, and the flag that the message names settles it."""

import pytest

from kithrec.community.scale import RatingScale
from kithrec.errors import KithrecError
from kithrec.store.records.items import Item
from kithrec.store.scale.state import read_scale_state
from tests.stores import put_items

HEADER = "user_id,item_id,rating\n"


def format_ratings(values, item="x"):
    return HEADER + "".join(f"u{index},{item},{value}\n" for index, value in enumerate(values))


def read_scale(desk):
    with desk.store.database.reading() as session:
        return read_scale_state(session).scale


# The kind, the file, the flag in the message, the options that settle it, and then the first stored row.
CASES = {
    "adjacency list": ("trust", "1 2 3\n2 3\n3 1 2 4 5\n", "unequal lengths", None, None),
    "ids as dates": ("ratings", "1 20 3 40\n2 21 4 41\n", "1970s.*--column", None, None),
    "column numbers or data": ("ratings", "0,1,2\n0,5,4\n", "--no-header", {"header": True}, ("0", "5", 4)),
    "unused ratings": (
        "ratings",
        "user,item,note\nana,x,2\nana,y,9\n",
        "--column rating=note",
        {"columns": {"rating": "note"}},
        ("ana", "x", 2),
    ),
    "unused percentages": ("ratings", "user,item,match\nana,x,15\nana,y,100\n", "--column rating=match", None, None),
    "doubled tabs in items": (
        "items",
        "1\t\tHeat\n2\t\tUp\n",
        "tabs are doubled.*--column title=3",
        {"columns": {"item_id": "1", "title": "3"}},
        ("1", []),
    ),
    "events with a constant value": ("ratings", "user,item,type,value\na,x,dislike,1\n", "import events", None, None),
    "unused verdicts": ("ratings", "user,item,verdict\nana,x,bad\nana,y,good\n", "--column rating=verdict", None, None),
    "unused thumbs": ("ratings", "user,item,thumb\nana,x,down\nana,y,up\n", "--column rating=thumb", None, None),
    "unused relation": (
        "trust",
        "from,to,state\nana,x,blocked\nana,y,accepted\n",
        "--column value=state",
        {"columns": {"value": "state"}},
        ("ana", "y"),
    ),
    "named events": ("ratings", "user,item,action\nana,x,1\n", "import events", None, None),
    "unnamed events": ("ratings", "ana,click,7\nana,buy,8\n", "import events.*--column", None, None),
    "unknown events": ("events", "user,item,action\nana,x,3\n", "--meaning", {"meanings": {"3": "like"}}, ("ana", "x")),
    "booleans as ids": ("trust", "ana,true\nbo,false\n", "booleans holds no ids.*--constant truster_id", None, None),
    "ratings as ids": ("ratings", "ana,4.5\nbo,3.0\n", "decimal numbers holds no ids", None, None),
    "row numbers as ids": ("ratings", "".join(f"{n},7,50{n}\n" for n in range(5)), "row numbers.*--column", None, None),
    "objects as ids": ("trust", '{"from": {"id": 1}, "to": 2}', "JSON objects.*--column", None, None),
    "failing column": (
        "ratings",
        "ana\tx\tThe Band\t12\n",
        "--column FIELD=NUMBER",
        {"columns": {"user_id": "1", "item_id": "2", "count": "4"}},
        ("ana", "x", None),
    ),
    "mostly failing column": ("ratings", format_ratings([311, *["Band"] * 20]), "--column rating=", None, None),
    "code among ratings": (
        "ratings",
        format_ratings([-1, 8, 10]),
        "--meaning -1=seen",
        {"meanings": {"-1": "seen"}},
        ("u0", "x", 0),
    ),
    "code on a signed scale": ("ratings", format_ratings([-9.5, -2, 99, 3]), "to 99.*--meaning", None, None),
    "quantities": (
        "ratings",
        format_ratings([1, 1, 2, 1, 3] * 2),
        "8 of 10.*--rating-scale.*--column count=",
        {"rating_scale": 5},
        ("u0", "x", 1),
    ),
    "second table": ("trust", "from,to\n1,2\n3,4\n\ntag,uses\n5,6\n", "--last-line 4", {"last_line": 4}, ("1", "2")),
    "swapped header": ("ratings", "user_id,item_id\na,b\nitem_id,user_id\nc,d\n", "--last-line 2", None, None),
    "quote joins rows": (
        "items",
        'id,title\n1,"Open\n2,Two\n3,12"\n',
        "lines 2 to 4.*--no-multiline",
        {"multiline": False},
        ("1",),
    ),
    "quote joins rows among quoted cells": ("items", 'id\tname\n1\t"A"\n2\t"B\n3\tC"\n', "--multiline", None, None),
}


@pytest.mark.parametrize(("kind", "data", "message", "options", "first_row"), CASES.values(), ids=CASES)
def test_a_contradicted_inference_stops_the_import(desk, kind, data, message, options, first_row):
    head = desk.store.read_head()
    with pytest.raises(KithrecError, match=f"{message}.*\nNothing was stored. Read as .*\n  1  "):
        desk.load(kind, data)
    assert desk.store.read_head() == head
    if options:
        assert desk.load(kind, data, **options).rejected == 0
        assert desk.rows(kind.replace("events", "ratings"))[0][: len(first_row)] == first_row


@pytest.mark.parametrize(
    "data",
    [
        "user,item,rating,shelf\nana,x,4,read\nana,y,0,read\n",
        "user,item,is_premium\n" + "".join(f"u{index % 2},i{index},{index % 2 == 0}\n" for index in range(8)),
        "user,item,age,due_date\nana,x,34,2099-01-01\nbo,y,51,2099-01-02\n",
        "user,item,plays,skips\nana,x,12,1\nbo,y,3,0\n",
    ],
    ids=["event words beside ratings", "constant for each user", "unrelated names", "second counter"],
)
def test_an_unrelated_column_does_not_stop_the_import(desk, data):
    assert desk.load("ratings", data).stored == data.count("\n") - 1


def test_user_ids_zero_and_one_are_not_booleans(desk):
    assert desk.load("ratings", "0,a\n0,b\n1,a\n1,c\n1,d\n").stored == 5


def test_a_few_stored_ratings_of_one_do_not_make_the_scale_binary(desk):
    desk.load("ratings", format_ratings([1]))
    assert desk.load("ratings", format_ratings([4, 5], "y")).scale == RatingScale(5)


def test_on_a_scale_around_zero_only_negative_values_are_dislikes(desk):
    assert desk.load("ratings", format_ratings([-4.5, -1, 0.5, 1.5, 5])).dislikes == 2
    assert read_scale(desk) == RatingScale(0)


@pytest.mark.parametrize("user_count", [3, 40], ids=["provisional", "fixed"])
def test_a_file_on_another_scale_does_not_join_five_star_data(desk, user_count):
    desk.load("ratings", format_ratings([5] * user_count))
    for values, message in {
        (7, 8, 4): "kithrec scale TOP",
        (-2, -1, 1, 2): "kithrec scale TOP",
        (1,) * 10: "dislikes",
    }.items():
        with pytest.raises(KithrecError, match=message):
            desk.load("ratings", format_ratings(values, "y"))
    assert (len(desk.rows("ratings")), read_scale(desk)) == (user_count, RatingScale(5))


def test_a_first_import_is_judged_on_the_whole_file_and_stray_values_are_rejected(any_desk):
    report = any_desk.load("ratings", format_ratings([4] * 30 + [9] * 30 + [50]))
    assert (report.scale, report.first_rejected) == (
        RatingScale(10),
        ["line 62: rating '50' is above the top of the rating scale, 10"],
    )
    report = any_desk.load("ratings", format_ratings([8, 11], "y"))
    assert (report.stored, report.rejected, read_scale(any_desk)) == (1, 1, RatingScale(10))


def test_a_small_file_with_an_outlier_can_be_imported_again(desk):
    data = format_ratings([3, 4, 4, 5, 5, 9])
    assert [desk.load("ratings", data).stored for _ in range(2)] == [6, 0]


def test_the_report_profiles_each_column_and_warns_of_swapped_ids(any_desk):
    put_items(any_desk.store, [Item("b1"), Item("b2")])
    report = any_desk.load("ratings", "b1,ana,5\nb1,bo,0\nb2,cy,5\n")
    assert report.columns["user_id"] == "column 1: text; 2 distinct, such as 'b1', 'b2'"
    assert report.warnings[0].startswith("100% of the values of user_id are stored as item ids")
    assert "Rows stored with a rating of 0, which hides the item and says nothing of taste: 1." in report.notes


def test_a_five_star_file_does_not_join_ten_point_data(desk):
    desk.load("ratings", format_ratings([8] * 20))
    data = format_ratings([4] * 5 + [5] * 20, "y")
    with pytest.raises(KithrecError, match=r"another scale.*--rating-scale 10"):
        desk.load("ratings", data)
    assert desk.load("ratings", data, rating_scale=10).dislikes == 5


def test_one_account_with_many_stray_ratings_stops_neither_an_import_nor_its_removals(desk):
    spam = "".join(f"spammer,i{index},10\n" for index in range(30))
    reports = [desk.load("ratings", format_ratings([4] * count) + spam, replace=True) for count in (40, 39)]
    assert [(report.stored, report.rejected, report.removed) for report in reports] == [(40, 30, 0), (0, 30, 1)]
