import gzip
import json
from http.client import HTTPResponse

import pytest

from kithrec.service.http.parsing import MAX_HEADER_BYTES
from kithrec.service.http.problems import convert_to_problem
from kithrec.service.schemas.fields import MAX_BODY_BYTES, MAX_ROWS
from tests.servers import API_KEY
from tests.service.api_utils import assert_problem, open_socket, read_to_end

RATING = '{"user_id": "u", "item_id": "i", %s}'
EDGE = {"truster_id": "u", "trustee_id": "u"}
INVALID_BODIES = [
    ("/ratings", RATING % '"rating": NaN', 422, "rating: Input should be a finite number"),
    ("/ratings", RATING % '"rating": 1e999', 422, "rating: Input should be a finite number"),
    ("/ratings", RATING % '"rating": 1e30', 422, "rating: Input should be less than"),
    ("/ratings", RATING % f'"rating": {"9" * 400}', 422, "rating: "),
    ("/ratings", RATING % f'"rating": {"9" * 5000}', 400, "too many digits"),
    ("/ratings", RATING % '"rating": true', 422, "rating: "),
    ("/ratings", RATING % '"ratng": 1', 422, "ratng: Extra inputs"),
    ("/ratings", RATING % '"\\ud800": 1', 422, "unicode"),
    ("/ratings", RATING % '"timestamp": "yesterday"', 422, "timestamp: Input should be epoch seconds or ISO 8601"),
    ("/ratings", RATING % '"timestamp": "\\ud800"', 422, "timestamp: "),
    ("/ratings", RATING % '"timestamp": "0001-01-01T00:00:00+23:00"', 422, "timestamp: "),
    ("/ratings", RATING % '"timestamp": 1704164645000', 422, "timestamp: Input is more than a day ahead"),
    ("/ratings", '{"user_id": "u"}', 422, "item_id: Field required"),
    ("/trust", '[{"truster_id": "\\ud800", "trustee_id": "v"}]', 422, "row 0, truster_id: "),
    ("/trust", '{"truster_id": "a\\u0000", "trustee_id": "v"}', 422, "truster_id: Text should not contain NUL"),
    ("/trust", '{"truster_id": "", "trustee_id": "v"}', 422, "truster_id: String should have at least 1"),
    (
        "/trust",
        '{"truster_id": 1.5, "trustee_id": true}',
        422,
        "truster_id: Input should be a valid string (and 1 more)",
    ),
    (
        "/blocks",
        json.dumps({"blocker_id": "u", "blocked_id": "x" * 257}),
        422,
        "blocked_id: String should have at most 256",
    ),
    ("/items", '{"item_id": "i", "title": "\\u0000"}', 422, "title: Text should not contain NUL"),
    ("/items", '{"item_id": "i", "title": "\\udfff"}', 422, "title: "),
    ("/items", '[{"item_id": "i"}, {"item_id": "j", "categories": ["a", ""]}]', 422, "row 1, categories[1]: "),
    ("/users", '{"user_id": "u", "private": "no"}', 422, "private: "),
    ("/users", "[[]]", 422, "row 0"),
    ("/users", "", 422, "body: Field required"),
    ("/users", '{"user_id": ', 422, "body: not valid JSON at character 12"),
    ("/users", b'{"user_id": "\xff"}', 400, "not UTF-8"),
    ("/users", "[" * 100_000, 400, "nested too deeply"),
    ("/users", '{"user_id": ' + "[" * 500 + "]" * 500 + "}", 422, "user_id: "),
    ("/trust", json.dumps([EDGE] * (MAX_ROWS + 1)), 422, "at most 10000 items"),
    ("/users/u/rank", json.dumps({"item_ids": [1] * (MAX_ROWS + 1)}), 422, "item_ids: List should have at most 10000"),
    ("/recommendations", '{"limit": 1001}', 422, "limit: Input should be less than or equal to 1000"),
    ("/recommendations", '{"limit": true}', 422, "limit: "),
    ("/recommendations", '{"cursor": "\\ud800"}', 422, "cursor: "),
    ("/recommendations", '{"trustee_ids": ["\\u0000"]}', 422, "trustee_ids[0]: "),
]
INVALID_URLS = [
    ("GET", "/users/u/recommendations?limit=1001", 422, "limit: Input should be less than or equal to 1000"),
    ("GET", "/users/u/recommendations?limit=0", 422, "limit: "),
    ("GET", "/users/u/recommendations?explain=perhaps", 422, "explain: "),
    ("GET", "/users/u/recommendations?cursor=%C3%A9", 422, "cursor: "),
    ("GET", "/users/u/recommendations?exclude=a&exclude=%00", 422, "exclude[1]: Text should not contain NUL"),
    ("GET", "/users/u/recommendations?exclude=%FF", 400, "UTF-8"),
    ("GET", "/users/%ED%A0%80/recommendations", 422, "user_id: Text should be percent-encoded UTF-8"),
    ("GET", f"/users/{'x' * 257}/recommendations", 422, "user_id: String should have at most 256"),
    ("GET", "/users/a/b/recommendations", 404, "%2F"),
    ("GET", "/users/%00", 422, "user_id: Text should not contain NUL"),
    ("GET", "/items/i/similar?cursor=x", 422, "cursor: "),
    ("DELETE", "/trust?truster_id=u", 422, "trustee_id: Field required"),
    ("DELETE", "/ratings?user_id=%00&item_id=i", 422, "user_id: Text should not contain NUL"),
    (
        "GET",
        "/users/u/recommendations?categories=x",
        422,
        "categories: Unknown query option; the closest is `category`",
    ),
    ("GET", "/items/i/similar?exclude[]=x", 422, "the closest is `exclude`"),
    ("GET", "/users/u/trust-suggestions?LIMIT=3", 422, "the closest is `limit`"),
    ("GET", f"/users/u/recommendations?{'x' * 60_000}", 422, "Unknown query option"),
    ("GET", "/dashboard/api/users?prefx=a", 422, "the closest is `prefix`"),
    ("DELETE", "/ratings?user=u&item_id=i", 422, "user: Unknown query option; the closest is `user_id`"),
    ("DELETE", "/users/u?dry_run=true", 422, "dry_run: Unknown query option; this route takes none"),
    ("GET", "/users/u/recommendations?limit=3&limit=4", 422, "limit: Option takes one value"),
    ("DELETE", "/ratings?user_id=u&item_id=i&item_id=j", 422, "item_id: Option takes one value"),
    ("DELETE", "/users/", 404, "no such route"),
    ("PUT", "/ratings", 405, "Not Allowed"),
]


def test_an_invalid_body_is_rejected_with_its_field_and_row(service):
    head_before = service.deployment.store.read_head()
    for path, body, status, expected_text in INVALID_BODIES:
        assert expected_text in assert_problem(service.post(path, content=body), status)["detail"]
    assert service.deployment.store.read_head() == head_before


def test_an_invalid_url_is_rejected_with_its_field(service):
    for method, url, status, expected_text in INVALID_URLS:
        assert expected_text in assert_problem(service.request(method, url), status)["detail"]


def test_an_option_may_be_repeated_with_the_same_value(service):
    assert len(service.get_recommended_ids("u", limit=[3, 3])) == 3


def test_probes_and_pages_ignore_cache_busting_options(service):
    for path in ("/healthz", "/readyz", "/metrics", "/", "/docs", "/openapi.json", "/dashboard/static/main.js"):
        assert service.get(f"{path}?_=1&_=2").status_code == 200


def test_a_405_lists_the_allowed_methods(service):
    assert set(service.put("/ratings").headers["allow"].split(", ")) == {"POST", "DELETE"}


def test_a_list_of_max_rows_is_accepted(service):
    assert service.request_json("POST", "/trust", [EDGE] * MAX_ROWS) == {"accepted": 0, "skipped": MAX_ROWS}


def test_validation_stops_at_the_first_of_many_errors(service):
    rows = [{"item_id": "i"}] + [{"item_id": "i", "categories": [""] * 100}] * 500
    [error] = assert_problem(service.post("/items", json=rows), 422)["errors"]
    assert (error["row"], error["field"]) == (1, "categories[0]")
    for path in ("/users", "/recommendations"):
        [error] = assert_problem(service.post(path, json=dict.fromkeys(range(500))), 422)["errors"]
        assert "only these fields" in error["detail"]


def test_a_body_declared_too_large_is_rejected_before_it_is_sent(service):
    with open_socket(service) as connection:
        raw_headers = f"POST /ratings HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {service.key}\r\n"
        connection.sendall(f"{raw_headers}Content-Length: {MAX_BODY_BYTES + 1}\r\n\r\n".encode())
        assert connection.recv(65536).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("framing", [b"".join, iter], ids=["declared", "chunked"])
def test_a_body_over_the_limit_is_rejected_with_the_limit(service, framing):
    chunks = [b" " * MAX_BODY_BYTES, b"[]"]
    assert "10 MB" in assert_problem(service.post("/ratings", content=framing(chunks)), 413)["detail"]


@pytest.mark.parametrize(
    ("raw_headers", "status", "cause"),
    [
        (b"GET /users/u/recommendations?" + b"exclude=1&" * 7000 + b" HTTP/1.1\r\nHost: x\r\n\r\n", 414, "65,535"),
        (b"GET / HTTP/1.1\r\nCookie: ".ljust(MAX_HEADER_BYTES + 1, b"x"), 431, "headers"),
        ("GET /users/Жанна HTTP/1.1\r\nHost: x\r\n\r\n".encode(), 400, "percent-encoding"),
        (b"GET /users/ana b HTTP/1.1\r\nHost: x\r\n\r\n", 400, "percent-encoding"),
        (b"GET http://[/users/ana HTTP/1.1\r\nHost: x\r\n\r\n", 400, "URL is malformed"),
        (b"GET /users/ana HTTP/1.1\r\n\r\n", 400, "one Host header"),
        (b"GET /users/ana HTTP/1.1\r\nHost: x\r\nHost: y\r\n\r\n", 400, "one Host header"),
        (b"POST /trust HTTP/1.1\r\nHost: x\r\nContent-Length: ana\r\n\r\n", 400, "Content-Length"),
        (b"GET /users/ana HTTP/1.7\r\nHost: x\r\n\r\n", 400, "HTTP version"),
    ],
    ids=["url", "headers", "unencoded", "space", "absolute", "no host", "two hosts", "length", "version"],
)
def test_an_unparsable_request_gets_a_problem_document_that_names_the_cause(service, raw_headers, status, cause):
    with open_socket(service) as connection:
        connection.sendall(raw_headers)
        document = json.loads(read_to_end(connection).partition(b"\r\n\r\n")[2])
    assert document["status"] == status
    assert cause in document["detail"]
    assert "ana" not in document["detail"]


@pytest.mark.parametrize(
    ("key", "size", "status"), [(API_KEY, MAX_BODY_BYTES + 1, 413), ("wrong", MAX_BODY_BYTES, 401)]
)
def test_a_client_that_sends_all_before_it_reads_gets_its_error_response(service, key, size, status):
    raw_headers = f"POST /ratings HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nConnection: close\r\n"
    with open_socket(service) as connection:
        connection.sendall(f"{raw_headers}Content-Length: {size}\r\n\r\n".encode() + bytes(size))
        assert read_to_end(connection).startswith(b"HTTP/1.1 %d" % status)


def test_a_rejected_request_with_an_expect_header_closes_the_connection(service):
    with open_socket(service) as connection:
        connection.sendall(b"POST /ratings HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        response = HTTPResponse(connection)
        response.begin()
        assert (response.status, response.will_close) == (401, True)


def test_a_compressed_body_gets_a_415(service):
    response = service.post("/trust", content=gzip.compress(b"[]"), headers={"Content-Encoding": "gzip"})
    assert "uncompressed" in assert_problem(response, 415)["detail"]


def test_a_body_is_parsed_as_json_whatever_its_content_type(service):
    form_headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert service.post("/trust", content="[]", headers=form_headers).json() == {"accepted": 0}


def test_an_unexpected_exception_is_not_disclosed_to_the_client():
    response = convert_to_problem(RuntimeError("password=hunter2")).create_response("1")
    assert response.status_code == 500
    assert b"hunter2" not in response.body
