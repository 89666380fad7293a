"""Workers and replicas stay synchronized with the store."""

import os
import random
import signal
import time

import pytest

from kithrec.settings import Settings
from kithrec.store.records.ratings import Rating
from tests.databases import DATABASES, fresh_settings
from tests.faults.deployments import USERS, get_metric, get_served_version, open_deployment, wait_for_model
from tests.servers import encode_path_segment, run_server, wait_until
from tests.service.api_utils import (
    ACTIVE_USER_ID,
    ITEM_IDS,
    LATEST_TIMESTAMP,
    assert_problem,
    connect_to_each_worker,
    get_item_ids,
    get_named_user_ids,
    post_ratings,
    post_trust,
)
from tests.stores import put_ratings

SAMPLE_USER_IDS = [*USERS[:5], ACTIVE_USER_ID, "new/1", "new/2", "new/3"]
SAMPLE_ITEM_IDS = [*ITEM_IDS[:6], "new/a", "new/b", "new/c"]


@pytest.fixture(scope="module", params=DATABASES)
def two_workers(request, trained_bundle, tmp_path_factory):
    """A service of two workers, with a client for each."""
    with (
        fresh_settings(request.param, tmp_path_factory.mktemp("pair")) as settings,
        open_deployment(settings, trained_bundle) as deployment,
        run_server(settings, workers=2, options=["--access-log"]) as server,
        connect_to_each_worker(server, 2) as workers,
    ):
        server.deployment, server.pids, server.workers = deployment, list(workers), list(workers.values())
        yield server
        assert "Traceback" not in server.read_log()


def create_random_write(choose):
    user, other, item = choose(SAMPLE_USER_IDS), choose(SAMPLE_USER_IDS), choose(SAMPLE_ITEM_IDS)
    rated = {"user_id": user, "item_id": item}
    edge, block = {"truster_id": user, "trustee_id": other}, {"blocker_id": user, "blocked_id": other}
    rating_fields = {
        "rating": choose([None, 0, 1, 3, 5]),
        "timestamp": LATEST_TIMESTAMP + 3600 * choose([-900, -24, 0, 0, 30]),
    }
    item_fields = choose([{"hidden": True}, {"hidden": False}, {"categories": choose([[], ["x"], ["x", "y"]])}])
    setting = {choose(["private", "ignored"]): choose([True, False, False])}
    return choose(
        [
            *[("POST", "/ratings", rated | rating_fields, {})] * 6,
            *[("POST", "/trust", edge, {})] * 4,
            *[("POST", "/users", {"user_id": user} | setting, {})] * 3,
            *[("POST", "/items", {"item_id": item} | item_fields, {})] * 2,
            *[("DELETE", "/ratings", None, rated)] * 2,
            *[("DELETE", "/trust", None, edge)] * 2,
            ("POST", "/blocks", block, {}),
            ("DELETE", "/blocks", None, block),
            ("DELETE", f"/users/{encode_path_segment(user)}", None, {}),
        ]
    )


def collect_responses(client):
    requests = [
        (
            "POST",
            "/recommendations",
            {"item_ids": SAMPLE_ITEM_IDS[::2], "trustee_ids": SAMPLE_USER_IDS, "explain": True},
        )
    ]
    requests += [("GET", f"/items/{encode_path_segment(item)}/similar?explain=true") for item in SAMPLE_ITEM_IDS]
    for user in map(encode_path_segment, [*SAMPLE_USER_IDS, USERS[50]]):
        requests += [
            ("GET", f"/users/{user}/recommendations?explain=true&limit=20"),
            ("GET", f"/users/{user}/recommendations?category=x"),
            ("GET", f"/users/{user}/trust-suggestions?explain=true"),
            ("POST", f"/users/{user}/rank", {"item_ids": SAMPLE_ITEM_IDS}),
        ]
    return {request[1]: client.request_json(*request) for request in requests}


def assert_same_responses(actual, expected):
    for path, response in expected.items():
        assert actual[path] == response, path


def test_an_edge_posted_to_one_worker_shows_in_the_others_next_response(two_workers, new_ids):
    post_ratings(two_workers, new_ids.ben, new_ids.book)
    for writer, reader in [two_workers.workers, two_workers.workers[::-1]] * 10:
        post_trust(writer, new_ids.ana, new_ids.ben)
        assert get_named_user_ids(reader.get_page(new_ids.ana, explain=True, limit=1000)) == {new_ids.ben}
        reader.request_json("DELETE", "/trust", truster_id=new_ids.ana, trustee_id=new_ids.ben)
        assert writer.get_page(new_ids.ana)["source"] == "popular"


def test_a_finished_bulk_load_shows_in_the_next_response(two_workers, new_ids):
    put_ratings(
        two_workers.deployment.store,
        [Rating(f"{new_ids.fan}-{n}", ITEM_IDS[n % 7], 0, LATEST_TIMESTAMP) for n in range(7000)],
    )
    post_ratings(two_workers.workers[0], new_ids.ana, new_ids.book)
    for worker in two_workers.workers:
        page = worker.get_page(new_ids.ana)
        assert (page["source"], page["stale"]) == ("personal", False)


def test_metrics_add_up_over_the_workers(two_workers, new_ids):
    route = {"method": "GET", "route": "/users/{user_id}/recommendations", "status": "200"}

    def get_counts(worker):
        request_count = get_metric(worker, "kithrec_request_duration_seconds_count", **route) or 0
        return request_count, get_metric(worker, "kithrec_answers_total", source="popular")

    request_count, popular_count = get_counts(two_workers.workers[0])
    for worker in two_workers.workers * 3:
        worker.get_page(new_ids.ana)
        worker.get_page(ACTIVE_USER_ID)
    assert [get_counts(worker) for worker in two_workers.workers] == [(request_count + 12, popular_count + 6)] * 2
    assert get_metric(two_workers, "kithrec_workers") == 2


def test_paging_never_repeats_across_workers_writes_and_a_new_model(two_workers, new_ids):
    post_ratings(two_workers, new_ids.ana, ITEM_IDS[0])
    returned_ids, versions, cursor = [], set(), ""
    for page_index, worker in enumerate(two_workers.workers * 3):
        page = worker.get_page(new_ids.ana, limit=20, cursor=cursor)
        returned_ids, cursor = returned_ids + get_item_ids(page), page["next_cursor"]
        versions.add(page["model_version"])
        post_ratings(worker, new_ids.ben, returned_ids[-1])
        post_trust(worker, new_ids.ana, new_ids.ben, USERS[page_index])
        if page_index == 2:
            two_workers.deployment.registry.promote_unless_pinned(version := two_workers.deployment.add_model())
            for other_worker in two_workers.workers:
                wait_for_model(other_worker, version)
    assert (len(set(returned_ids)), len(versions)) == (120, 2)


def test_after_any_writes_a_running_service_responds_as_a_newly_started_one(two_workers):
    choose, store = random.Random(0).choice, two_workers.deployment.store
    for _ in range(4):
        for _ in range(50):
            method, path, body, query = create_random_write(choose)
            choose(two_workers.workers).request_json(method, path, body, **query)
            choose(two_workers.workers).get_page(
                choose(SAMPLE_USER_IDS)
            )  # the next write must invalidate what this read caches
        expected = collect_responses(two_workers.workers[0])
        assert_same_responses(collect_responses(two_workers.workers[1]), expected)
    with run_server(two_workers.deployment.settings) as bundle_server:
        assert_same_responses(collect_responses(bundle_server), expected)
    store.trim_log(store.read_head())
    with run_server(two_workers.deployment.settings) as snapshot_server:
        assert_same_responses(collect_responses(snapshot_server), expected)


def test_a_killed_worker_is_replaced_and_its_counts_stay(two_workers, new_ids):
    post_ratings(two_workers.workers[0], new_ids.ben, new_ids.book)
    post_trust(two_workers.workers[0], new_ids.ana, new_ids.ben)
    two_workers.workers[1].get_page(new_ids.ben)
    count_before = get_metric(two_workers.workers[0], "kithrec_answers_total", source="personal")
    os.kill(two_workers.pids[1], signal.SIGSTOP)
    time.sleep(1)  # so that it is killed during a health check
    os.kill(two_workers.pids[1], signal.SIGKILL)
    wait_until(lambda: two_workers.read_log().count("Application startup complete") == 3)
    with connect_to_each_worker(two_workers, 2) as workers:
        assert [worker.get_page(new_ids.ana)["source"] for worker in workers.values()] == ["trust"] * 2
    assert get_metric(two_workers.workers[0], "kithrec_answers_total", source="personal") == count_before > 0


def test_a_service_starts_empty_then_gains_and_loses_a_model(settings, trained_bundle):
    with run_server(settings) as server:
        empty = {"items": [], "source": "popular", "model_version": None, "stale": False, "next_cursor": None}
        assert server.get_page("ana") == empty
        assert server.request_json("GET", "/users/ana/trust-suggestions")["users"] == []
        post_ratings(server, "ben", "book")
        assert server.get_recommended_ids("ana") == ["book"]
        with open_deployment(settings, trained_bundle) as deployment:
            wait_for_model(server, deployment.registry.get_active_version())
            deployment.registry.delete_versions([deployment.registry.get_active_version()])
        wait_until(lambda: get_served_version(server) is None)
        assert len(server.get_recommended_ids(ACTIVE_USER_ID)) == 10


def test_during_a_database_outage_responses_are_stale_and_name_no_user(tmp_path):
    settings = Settings(home=tmp_path)
    with run_server(settings) as server:
        post_ratings(server, "ben", "book")
        post_trust(server, "ana", "ben")
        post_trust(server, "ben", "cy")

        def get_state():
            page, suggestions = (
                server.get_page("ana", explain=True),
                server.request_json("GET", "/users/ana/trust-suggestions"),
            )
            return (
                get_item_ids(page),
                page["stale"],
                get_named_user_ids(page),
                suggestions["stale"],
                len(suggestions["users"]),
            )

        assert get_state() == (["book"], False, {"ben"}, False, 1)
        moved_path = (tmp_path / "kithrec.db").rename(tmp_path / "away")
        assert get_state() == (["book"], True, set(), True, 0)
        assert server.request_json("GET", "/readyz")["stale"]
        assert get_metric(server, "kithrec_database_up") == 0
        for response in (server.post("/trust", json=[]), server.get("/users/ana"), server.delete("/users/ana")):
            assert "unavailable" in assert_problem(response, 503)["detail"]
        moved_path.rename(tmp_path / "kithrec.db")
        wait_until(lambda: get_state() == (["book"], False, {"ben"}, False, 1))
        assert post_ratings(server, "ana", "book") == {"accepted": 1}
