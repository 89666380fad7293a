from datetime import datetime

import pytest

from kithrec.errors import KithrecError
from kithrec.store.files.parsing.lists import split

MOMENT = datetime.fromisoformat("2024-03-14T15:30:00Z").timestamp()
MIDNIGHT = MOMENT - 15.5 * 3600


def column(name, cells):
    return f"user_id;item_id;{name}\n" + "".join(f"ana;{number};{cell}\n" for number, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected", "options"),
    [
        ([f"{MOMENT:.0f}", f"{MOMENT * 1e3:.0f}", f"{MOMENT * 1e6:.0f}", f"{MOMENT * 1e9:.0f}"], MOMENT, {}),
        (
            [
                "2024-03-14T15:30:00Z",
                "2024-03-14 15:30",
                "2024-03-14T21:00:00+05:30",
                "2024-03-14 16:30:00 +0100",
                "2024-03-14 15:30:00 UTC",
            ],
            MOMENT,
            {},
        ),
        (["14/03/2024 15:30", "14.3.24 15:30:00", "14-03-2024, 3:30 PM", "2024/03/14 15:30"], MOMENT, {}),
        (["3/14/2024 3:30:00 PM", "03/14/24 15:30", "Thu, 14 Mar 2024 15:30:00 GMT"], MOMENT, {}),
        (["14-Mar-24", "14 March 2024", "March 14, 2024", "2024-03-14"], MIDNIGHT, {}),
        (["45365,6458333333"], MOMENT, {}),
        (["20240314", "20240314.0", *[f"{MIDNIGHT:.0f}"] * 3, "20240314000000"], MIDNIGHT, {}),
        (
            [
                "Thu Mar 14 15:30:00 2024",
                "Thu Mar 14 07:30:00 -0800 2024",
                "Thu Mar 14 15:30:00 UTC 2024",
                "Thu Mar 14 2024 16:30:00 GMT+0100 (Central European Standard Time)",
                "2024-03-14 23:30:00.000000001 +0800 CST m=+0.01",
                "2024-03-14T16:30:00+01:00[Europe/Paris]",
            ],
            MOMENT,
            {},
        ),
        (["2024-03-14 11:30", "14/03/2024 11:30", "2024-03-14T15:30:00Z"], MOMENT, {"time_zone": "America/New_York"}),
        (["14 of 03, 2024"], MIDNIGHT, {"date_format": "%d of %m, %Y"}),
    ],
)
def test_dates_are_read_as_people_write_them(desk, cells, expected, options):
    desk.load("ratings", column("date", cells), **options)
    assert [row[3] for row in desk.rows("ratings")] == [expected] * len(cells)


@pytest.mark.parametrize("cells", [["01/02/2024", "03/03/2024"], ["01/02/2024", "13/02/2024", "02/13/2024"]])
def test_day_and_month_are_never_guessed(desk, cells):
    with pytest.raises(KithrecError, match=r"on line \d.*--date-format day-first"):
        desk.load("ratings", column("date", cells))
    desk.load("ratings", column("date", cells), date_format="month-first")
    assert desk.rows("ratings")[0][3] == datetime.fromisoformat("2024-01-02T00:00Z").timestamp()


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("rating", "4.5", ["NaN", "inf", "n/a", "#DIV/0!", "about 4", "1,234", "1e300", "1_0"]),
        ("date", "1710412200", ["2024-02-30", "2999-01-01", "253402300799", "-1e13", "infinity", "soon", "0000-00-00"]),
        ("seen", "TRUE", ["maybe"]),
    ],
)
def test_a_value_that_cannot_be_read_rejects_its_row_alone(desk, name, good, bad):
    report = desk.load("ratings", column(name, [good, *bad]))
    assert (report.stored, report.rejected) == (1, len(bad))


def test_ids_are_exact_but_for_unquoted_space_around_them(desk):
    ids = ["007", "7", "7.0", "NA", "null", "#1", "a b", "é", "e\u0301"]
    report = desk.load(
        "trust",
        "from,to\n"
        + "".join(f"{id_},x\n" for id_ in [*ids, " pad ", '" kept "', "", "\\N", "a\0", "x" * 257, "NaN", "1.2E+11"]),
    )
    assert {truster for truster, _ in desk.rows("trust")} == {*ids, "pad", " kept "}
    assert report.rejected == 6
    assert "'7.0' on line 4" in report.warnings[0]
    assert "differ only" in report.warnings[-1]


def test_words_are_likes_and_dislikes_on_any_scale(desk):
    report = desk.load("ratings", column("rating", ["like", "Up", "TRUE", "dislike", "thumbs_down", "false", "9"]))
    assert [row[2] for row in desk.rows("ratings")] == [None, None, None, -1, -1, -1, 9]
    assert report.dislikes == 3


def test_the_only_column_of_dates_is_the_timestamp_unless_it_is_the_items(desk):
    desk.load("ratings", "user,item,released,shelved\nana,x,1999-01-01,2024-03-14\n")
    assert desk.rows("ratings") == [("ana", "x", None, MIDNIGHT)]


def test_play_counts_are_likes_and_not_ratings(desk):
    report = desk.load("ratings", column("plays", ["1", "2", "13,883", "0"]))
    assert [row[2] for row in desk.rows("ratings")] == [None] * 3
    assert (report.dislikes, report.skipped.total()) == (0, 1)


def test_only_a_positive_value_is_trust_and_the_last_row_decides(desk):
    report = desk.load("trust", "a b 1\na c -1\na d 0\na e 0.5\na a 1\na f 1\na f -1\n")
    assert desk.rows("trust") == [("a", "b"), ("a", "e")]
    assert (report.skipped.total(), report.rejected) == (4, 0)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Crime| Drama|", ["Crime", "Drama"]),
        ('["a|b", " c"]', ["a|b", " c"]),
        ("['Crime', \"Children's\"]", ["Crime", "Children's"]),
        ('{Crime,"Film, Noir"}', ["Crime", "Film, Noir"]),
        ("[{'id': 1, 'name': 'Crime'}, ['Drama']]", ["Crime", "Drama"]),
        ("['Toys' \"Kid's\"\n 'A B']", ["Toys", "Kid's", "A B"]),
        ("array(['a', 'b'], dtype=object)", ["a", "b"]),
        ('c("a", "b")', ["a", "b"]),
        ("[1 22]", ["1", "22"]),
        ("[Crime, Film Noir]", ["Crime", "Film Noir"]),
        ("(no genres listed)", []),
        ("[rec]", ["[rec]"]),
    ],
)
def test_genres_split_into_categories(text, names):
    assert split(text, "|") == names


@pytest.mark.parametrize(
    ("name", "names"), [("genres", ["Home", "Garden", "Toys"]), ("category", ["Home, Garden", "Toys"])]
)
def test_commas_split_only_a_plural_column_and_an_items_rows_add_up(desk, name, names):
    desk.load("items", f'id,{name}\n1,"Home, Garden"\n1,Toys\n')
    assert desk.rows("items") == [("1", names, False)]
