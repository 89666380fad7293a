import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from kithrec.errors import KithrecError
from kithrec.service.http.access import LoopbackPolicy
from kithrec.service.http.problems import ProblemError
from kithrec.service.ops.keys import KEY_FILE, load_api_key, load_read_key
from kithrec.settings import Settings
from tests.servers import Client
from tests.service.api_utils import READ_KEY, assert_problem

RECOMMENDATION_OPERATIONS = {
    "get_recommendations",
    "recommend_to_visitor",
    "rank_items",
    "get_similar_items",
    "get_trust_suggestions",
}
PUBLIC_OPERATIONS = {"get_liveness", "get_readiness"}


def list_operations(service):
    """Yield every documented route, with an id that resembles the path of a route that the read key may use."""
    for path, methods in service.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield operation["operationId"], method, re.sub(r"{\w+}", "a%2Frecommendations", path)
    yield "dashboard", "GET", "/dashboard/api/community"
    yield "unknown", "GET", "/users/a/b"


def test_all_but_the_health_checks_need_the_key(service):
    wrong_keys = [None, service.key[:-1], service.key + "x", service.key.upper()]
    for key in wrong_keys:
        with Client(service.url, key) as client:
            for name, method, path in list_operations(service):
                response = client.request(method, path)
                if name in PUBLIC_OPERATIONS:
                    assert response.status_code == 200
                else:
                    assert "kithrec key" in assert_problem(response, 401)["detail"]
                    assert response.headers["www-authenticate"] == "Bearer"


def test_the_key_is_accepted_only_with_the_bearer_scheme(service):
    for header, status in {f"bearer  {service.key}": 200, f"Basic {service.key}": 401, service.key: 401}.items():
        assert service.get("/users/u/recommendations", headers={"Authorization": header}).status_code == status


def test_the_read_key_allows_only_the_recommendation_routes(service):
    with Client(service.url, READ_KEY) as client:
        for name, method, path in list_operations(service):
            status = client.request(method, path, json={"item_ids": []} if method == "post" else None).status_code
            assert status == (200 if name in RECOMMENDATION_OPERATIONS | PUBLIC_OPERATIONS else 403), name


def test_no_key_appears_in_a_response_or_the_log(service):
    responses = [
        service.get("/metrics", headers={"Authorization": f"Bearer {READ_KEY}"}),
        service.get("/metrics", headers={"Authorization": f"Bearer {service.key}x"}),
        service.get(f"/{service.key}", params={"key": service.key}),
    ]
    service.get("/healthz")
    text = service.read_log() + service.get("/metrics").text + "".join(response.text for response in responses)
    assert service.key not in text
    assert READ_KEY not in text


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:80", "LOCALHOST"])
def test_with_no_key_loopback_hosts_are_served(host):
    LoopbackPolicy().check_request("/ratings", {b"host": host.encode(), b"origin": f"http://{host}".encode()})


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {b"host": b"example.com"},
        {b"host": b"localhost.example.com"},
        {b"host": b"127.0.0.1.example.com:8000"},
        {b"host": b"localhost:8000", b"origin": b"https://example.com"},
        {b"host": b"localhost:8000", b"origin": b"http://localhost:3000"},
        {b"host": b"localhost:8000", b"origin": b"null"},
    ],
)
def test_with_no_key_other_hosts_and_other_origins_are_rejected(headers):
    with pytest.raises(ProblemError) as raised:
        LoopbackPolicy().check_request("/", headers)
    assert raised.value.status == 403


def test_concurrent_starts_agree_on_one_generated_key_that_only_its_owner_can_read(tmp_path):
    settings = Settings(home=tmp_path / "home")
    with ThreadPoolExecutor(8) as executor:
        [key] = set(executor.map(load_api_key, [settings] * 8))
    assert len(key) >= 32
    assert key != load_api_key(Settings(home=tmp_path / "other"))
    assert [(path.name, path.stat().st_mode & 0o777) for path in settings.home.iterdir()] == [(KEY_FILE, 0o600)]


def test_an_empty_key_file_is_an_error(tmp_path):
    (tmp_path / KEY_FILE).write_text("\n")
    with pytest.raises(KithrecError, match=KEY_FILE):
        load_api_key(Settings(home=tmp_path))


def test_a_non_ascii_key_is_rejected_without_being_shown(tmp_path):
    with pytest.raises(KithrecError, match="KITHREC_API_KEY") as raised:
        load_api_key(Settings(home=tmp_path, api_key="sécret"))
    assert "sécret" not in str(raised.value)


def test_the_read_key_must_differ_from_the_api_key(tmp_path):
    with pytest.raises(KithrecError, match="KITHREC_READ_KEY"):
        load_read_key(Settings(home=tmp_path, api_key="same", read_key="same"))
