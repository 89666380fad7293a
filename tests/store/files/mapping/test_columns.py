import pytest

from kithrec.errors import KithrecError
from kithrec.store.files.kinds import IMPORT_KINDS
from kithrec.store.files.mapping.columns import by_name


@pytest.mark.parametrize(
    ("kind", "header", "fields"),
    [
        ("ratings", "userId,movieId,rating,timestamp", "user_id item_id rating timestamp"),
        ("ratings", "artistID,USERID,weight", "item_id user_id count"),
        ("ratings", "user_id:token,item_id:token,rating:float", "user_id item_id rating"),
        ("ratings", "User-ID,ISBN,Book-Rating", "user_id item_id rating"),
        ("ratings", "id,Customer ID,product_id,product,Stars (1-5),created_at", "- user_id item_id - rating timestamp"),
        ("ratings", "reviewerID,asin,overall,unixReviewTime,reviewTime", "user_id item_id rating timestamp -"),
        ("ratings", "user_id,parent_asin,rating", "user_id item_id rating"),
        ("ratings", "steam_user_id,app_id,order_id", "user_id item_id -"),
        ("events", "FeedbackType,UserId,ItemId,Value,Timestamp,Updated", "event_type user_id item_id - timestamp -"),
        ("trust", "followers,user_id", "truster_id trustee_id"),
        ("trust", "followee,follower", "trustee_id truster_id"),
        ("trust", "Source,Target,Weight", "truster_id trustee_id value"),
        ("trust", "friendID,userID", "trustee_id truster_id"),
        ("trust", "user_id,follower_id", "trustee_id truster_id"),
        ("trust", "user_id,following_id", "truster_id trustee_id"),
        ("trust", "from_user_id,to_user_id", "truster_id trustee_id"),
        ("trust", "FromNodeId,ToNodeId", "truster_id trustee_id"),
        ("blocks", "user_id,blocked_user_id", "blocker_id blocked_id"),
        ("items", "movieId,title,genres", "item_id title categories"),
        ("items", "id,name,url,category", "item_id title - categories"),
        ("users", "id,is_private,spam", "user_id private ignored"),
    ],
)
def test_columns_are_found_by_their_usual_names(kind, header, fields):
    expected = {field: [column] for column, field in enumerate(fields.split()) if field != "-"}
    assert by_name(IMPORT_KINDS[kind], header.split(","), {}) == expected


@pytest.mark.parametrize(
    ("data", "shown", "columns"),
    [
        (
            "user_id,artist_id,track_id\nana,1,2\n",
            r"(?s)could be item_id.*--column item_id=.*3  track_id  '2'",
            {"item_id": "track_id"},
        ),
        (
            "wer,was\nana,2\n",
            r"(?s)clearly user_id.*--column user_id=.*1  wer  'ana'",
            {"user_id": "wer", "item_id": "2"},
        ),
        ("ana,9,2,4,4,4\n", r"(?s)no header.*--column user_id=.*3    '2'", {"user_id": "1", "item_id": "3"}),
    ],
)
def test_an_unclear_file_shows_its_columns_and_the_flag_settles_it(desk, data, shown, columns):
    with pytest.raises(KithrecError, match=shown):
        desk.load("ratings", data)
    desk.load("ratings", data, columns=columns)
    assert desk.rows("ratings") == [("ana", "2", None, None)]


def test_a_file_of_another_kind_is_refused(desk):
    with pytest.raises(KithrecError, match="trustee_id"):
        desk.load("trust", "user_id,item_id\nana,x\n")


def test_a_third_column_of_times_is_no_rating(desk):
    desk.load("ratings", "ana x 1710412200\n")
    assert desk.rows("ratings") == [("ana", "x", None, 1710412200)]


@pytest.mark.parametrize(("data", "edges"), [("user1,user2\nuser2,user3\n", 2), ("user1,user2\nana,bo\n", 1)])
def test_ids_that_look_like_column_names_are_data_if_the_next_row_is_like_them(desk, data, edges):
    assert desk.load("trust", data).stored == edges


def test_a_title_that_is_a_columns_name_is_no_header(desk):
    assert desk.load("items", "a::A Film Story::Drama\nb::Film::Drama\nc::Up::Family\n").stored == 3


def test_a_title_with_a_year_is_no_date(desk):
    desk.load("items", "1::The Kid (1921)::Drama\n2::Blade Runner 2049::Drama\n3::Class of 1984::Crime\n")
    assert desk.store.read_titles(["1", "2"]) == {"1": "The Kid (1921)", "2": "Blade Runner 2049"}


def test_a_comma_in_every_rating_does_not_pass_for_the_separator(desk):
    desk.load("ratings", "1 2 4,5\n1 3 3,5\n")
    assert desk.rows("ratings") == [("1", "2", 4.5, None), ("1", "3", 3.5, None)]


def test_a_half_known_header_is_asked_about_and_not_stored(desk):
    with pytest.raises(KithrecError, match="--no-header"):
        desk.load("trust", "follower,idol\nana,bo\n")
    assert desk.load("trust", "follower,idol\nana,bo\n", header=False).stored == 2


def test_a_single_named_column_is_not_split_at_spaces(desk):
    desk.load("users", "user_id\nAna Maria\nBo Lee\n")
    assert desk.store.find_users("") == ["Ana Maria", "Bo Lee"]
