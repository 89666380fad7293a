import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from compression import zstd
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kithrec.errors import KithrecError

NAMES = ["user_id", "item_id", "rating", "timestamp"]
ROWS = [("ana", "007", 4.5, 1710412200), ("ana", "7", 2, 1710500400), ("zoë", "007", 5, 1704186000)]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def text(separator=",", header=True, end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in [NAMES] * header + ROWS)


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in sheet["B"]:
            cell.number_format = "000" if cell.value == 8 else cell.number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


def create_zip(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(f"data/{name}.csv", data)
    return file.getvalue()


def create_tar(data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:bz2") as archive:
        (member := tarfile.TarInfo("dump.txt")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def to_extended_json(user_id, item_id, rating, timestamp):
    time = {"$date": {"$numberLong": str(timestamp * 1000)}}
    return json.dumps(
        {"user": {"$oid": user_id}, "item": item_id, "rating": {"$numberDouble": str(rating)}, "on": time}
    )


DATED = [(*row[:3], datetime.fromtimestamp(row[3], UTC).replace(tzinfo=None)) for row in ROWS]
FORMS = {
    "tabs": text("\t"),
    "semicolons and decimal commas": text(";").replace(".", ","),
    "no header": text(header=False),
    "no header, decimal commas": text(";", header=False).replace(".", ","),
    "aligned with spaces": text("   ", header=False, end=" \n"),
    "spaces, tabs and decimal commas": "% ratings\n" + text(" ", header=False).replace(" 1", "\t1").replace(".", ","),
    "double colons": text("::", header=False),
    "spaces around separators": text(" , "),
    "old Mac line ends": text(end="\r"),
    "titles": "Ratings, March\nExported by,ana\n\n" + text(end=",\r\n") + ",,,,\n  \n",
    "title and no header": "Ratings\n\n" + text("\t", header=False),
    "comments": '# a, b, "c, d\n' + text(end="\n\n#note\n# one, two, three, four\n"),
    "commented header": "# " + text(),
    "two files joined": text() + ",".join(NAMES),
    "UTF-8 with a BOM": text().encode("utf-8-sig"),
    "UTF-16": text("\t").encode("utf-16"),
    "Windows-1252": text().encode("cp1252"),
    "gzip": gzip.compress(text().encode()),
    "bzip2, xz and zstd": bz2.compress(lzma.compress(zstd.compress(text().encode()))),
    "zip, by the kind's name": create_zip(movies="id,title", ratings=text()),
    "zip, by its one table": create_zip(README="About", dump=gzip.compress(text().encode())),
    "tar": create_tar(text().encode()),
    "Markdown fence": f"```csv\n{text()}```\n",
    "row numbers with no name": ",".join(NAMES)
    + "".join(f"\n{n},{row}" for n, row in enumerate(text(header=False).split(), 1)),
    "doubled tabs": text("\t\t", header=False),
    "column numbers": "0,1,2,3\n" + text(header=False),
    "index and column numbers": ",0,1,2,3\n"
    + "".join(f"{n},{row}\n" for n, row in enumerate(text(header=False).split())),
    "wrapped ids": text().replace("007", '"=""007"""').replace("ana", "ObjectId(ana)"),
    "Matrix Market": "%%MatrixMarket matrix coordinate real general\n%\n2 2 3\n" + text(" ", header=False),
    "extended JSON": "\n".join(to_extended_json(*row) for row in ROWS),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "JSON Lines and comments": "// ratings\n" + "\n# more\n".join(map(json.dumps, RECORDS)),
    "JSON array": json.dumps(RECORDS, indent=2).encode("utf-16"),
    "JSON array, a record a line": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
    "JSON under a key": json.dumps({"count": 3, "ratings": RECORDS}),
    "Parquet": parquet(pa.Table.from_pylist([dict(zip(NAMES, row, strict=True)) for row in DATED])),
    "xlsx": workbook(Notes=[["Read me"]], March=[["Ratings"], [], NAMES, *DATED]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_file_gives_the_same_rows(desk, form):
    report = desk.load("ratings", FORMS[form])
    assert (desk.rows("ratings"), report.read) == (ROWS, 3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        ('"a"x,"b"y\n"c"x,"d"y\n', "Nothing was stored"),
        (gzip.compress(text().encode())[:-12], "cut short"),
        (json.dumps(RECORDS)[:-20], "cannot be read"),
        ("// ratings\n" + json.dumps(RECORDS, indent=2), "Malformed JSON"),
        (FORMS["Parquet"][:-20], "cannot be read"),
        (FORMS["xlsx"][:-200], "xlsx"),
        (text().encode("utf-16-le"), "--encoding"),
        (create_zip(one=text(), two=text()), "--member NAME.*'data/one.csv', 'data/two.csv'"),
        ("аня,боря\n".encode("cp1251"), "--encoding"),
        (bytes(range(256)), "not Parquet, xlsx, or text"),
        (workbook(March=[NAMES], April=[NAMES]), "--sheet NAME.*'March', 'April'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_an_unreadable_file_is_refused_with_its_cause(desk, data, cause):
    with pytest.raises(KithrecError, match=cause):
        desk.load("ratings", data)
    assert desk.rows("ratings") == []


def test_flags_name_the_encoding_and_the_separator(desk):
    desk.load("trust", "аня~боря\n".encode("cp1251"), encoding="cp1251", separator="~")
    assert desk.rows("trust") == [("аня", "боря")]


def test_a_workbooks_errors_are_rejected_and_its_leading_zeros_kept(desk):
    report = desk.load("ratings", workbook(March=[NAMES[:3], [1, 8, 5], [1, 9, "#N/A"], ["#REF!", 9, 5]]))
    assert desk.rows("ratings") == [("1", "008", 5, None)]
    assert [cause[:6] for cause in report.first_rejected] == ["line 3", "line 4"]


def test_json_lines_keep_long_numbers_and_late_fields_and_lose_only_bad_lines(desk):
    lines = [f'{{"user_id": {2**70}, "item_id": {n}}}' for n in range(300)]
    lines += [
        '{"user_id": 1, "item',
        '{"user_id": "\\ud800", "item_id": 1}',
        '{"user_id": 1, "item_id": 1, "seen": true}',
    ]
    report = desk.load("ratings", "\n".join(lines))
    assert report.first_rejected == [f"line {n}: the row is not a JSON object" for n in (301, 302)]
    assert desk.rows("ratings")[:2] == [("1", "1", 0, None), (str(2**70), "0", None, None)]


def test_whole_numbers_that_a_data_frame_made_floats_are_whole_ids(desk):
    desk.load("items", parquet(pa.table({"id": [1.0, 2.0], "genres": [["a,b", "c"], None]})))
    assert desk.rows("items") == [("1", ["a,b", "c"], False), ("2", [], False)]


def test_a_stray_quote_costs_one_row_and_lines_are_counted_through_line_breaks(desk):
    report = desk.load("items", 'id,title\n1,"Two\nlines"\n\n2,"Open\n3,Three\n4,"Four, really"\n5,a,b\n')
    assert desk.store.read_titles(list("12345")) == {"1": "Two\nlines", "3": "Three", "4": "Four, really"}
    assert [cause[:20] for cause in report.first_rejected] == ["line 5: the row has ", "line 8: the row has "]


def test_quotes_inside_a_tab_separated_title_stay(desk):
    desk.load("items", 'id\tname\n1\t"Weird Al" Yankovic\n2\t12" Mix\n')
    assert desk.store.read_titles(["1", "2"]) == {"1": '"Weird Al" Yankovic', "2": '12" Mix'}


@pytest.mark.parametrize(
    ("data", "titles"),
    [
        ('id\tname\n1\t"Low\n2\tHigh\n3\tMix 12"\n', ['"Low', "High", 'Mix 12"']),
        ('"id";"name"\n"1";"A \\"B\\" C"\n"2";"12\\""\n"3";"D\\"\n', ['A "B" C', '12"', "D\\"]),
        ("'id','name'\r\n'1' , 'A, B'\r\n2,'It''s'\r\n'3','Bo\\'s 12\"'\r\n", ["A, B", "It's", "Bo's 12\""]),
        ("id,name\n1,'Til Dawn\n2,'71\n3,'Quoted'\n", ["'Til Dawn", "'71", "'Quoted'"]),
    ],
    ids=["quotes as data", "backslash escapes", "single quotes", "apostrophes as data"],
)
def test_other_quoting_conventions_keep_every_row(desk, data, titles):
    desk.load("items", data)
    assert desk.store.read_titles(list("123")) == dict(zip("123", titles, strict=True))


@pytest.mark.parametrize(
    ("data", "edges"),
    [
        ("% sym unweighted\n1 2\n", "12 21"),
        ("% asym unweighted\n0 1\n0 2\n", "01 02"),
        ("%%MatrixMarket matrix coordinate pattern symmetric\n%note\n3 3 1\n2 1\n", "21 12"),
        ('{"user_id": "a", "friends": "c, b"}\n{"user_id": "b", "friends": "None"}\n', "ac ab"),
        ('{"user_id": "a", "followers": ["b", "c"]}\n{"user_id": "b", "followers": []}\n', "ba ca"),
        ("1\t2,3\n2\t1\n", "12 13 21"),
        ("0,1\n3,4\n", "01 34"),
        ("from,to\n1.0,2.0\n", "12"),
        ("user,friends\n1,2 3\n2,\n", "12 13"),
    ],
)
def test_graph_formats_give_every_edge(desk, data, edges):
    assert desk.load("trust", data).rejected == 0
    assert desk.rows("trust") == [tuple(edge) for edge in edges.split()]
