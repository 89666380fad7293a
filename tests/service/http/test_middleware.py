"""Request ids, logs, metrics, and the order of responses on a connection."""

import re
from datetime import UTC, datetime

from kithrec.service.ops.request_recorder import MAX_LOGGED_SUCCESSES_PER_SECOND, LogSampler
from kithrec.store.registry.records import Run
from tests.faults.deployments import get_metric
from tests.servers import wait_until
from tests.service.api_utils import ACTIVE_USER_ID, ITEM_IDS, open_socket, read_to_end, wait_for_log_record


def test_every_response_has_a_unique_request_id(service):
    paths = [f"/users/{ACTIVE_USER_ID}/recommendations", "/healthz", "/nowhere"] * 2
    assert len({service.get(path).headers["x-request-id"] for path in paths}) == len(paths)


def test_a_clients_request_id_is_echoed_and_logged_with_the_route_but_no_user(service, new_ids):
    response = service.get(f"/users/{new_ids.ana}/recommendations", headers={"X-Request-ID": new_ids.trace})
    assert response.headers["x-request-id"] == new_ids.trace
    line = wait_for_log_record(service, new_ids.trace)
    assert (line["route"], line["status"], line["level"]) == ("/users/{user_id}/recommendations", 200, "INFO")
    assert datetime.fromisoformat(line["time"]).tzinfo
    assert new_ids.ana not in service.read_log()


def test_an_unsafe_request_id_is_replaced(service):
    for request_id in (b'"} {"', b"\xff", b"x" * 200):
        assert re.fullmatch(
            r"\w+-\d+", service.get("/healthz", headers={"X-Request-ID": request_id}).headers["x-request-id"]
        )


def test_errors_and_writes_are_logged(service):
    error_response, write_response = service.get("/users/u/recommendations?limit=0"), service.post("/trust", json=[])
    assert wait_for_log_record(service, error_response.headers["x-request-id"])["cause"].startswith("limit:")
    assert wait_for_log_record(service, write_response.headers["x-request-id"])["method"] == "POST"


def test_a_busy_worker_logs_only_the_first_successes_of_each_second_and_the_slow_ones():
    sampler = LogSampler(log_all=False)
    decisions = [sampler.should_log(start_time=5 + index / 1000, duration_seconds=0.001) for index in range(2000)]
    assert sum(decisions[:1000]) == sum(decisions[1000:]) == MAX_LOGGED_SUCCESSES_PER_SECOND
    assert sampler.should_log(start_time=6.999, duration_seconds=1)


def test_metrics_report_the_model_the_log_and_the_last_training(service):
    registry, now = service.deployment.registry, datetime.now(UTC)
    assert get_metric(service, "kithrec_model_info", version=registry.get_active_version()) == 1
    assert 0 < get_metric(service, "kithrec_model_age_seconds") < 3600
    service.get_page(ACTIVE_USER_ID)
    assert (get_metric(service, "kithrec_change_log_lag"), get_metric(service, "kithrec_database_up")) == (0, 1)
    assert get_metric(service, "kithrec_last_training_outcome", outcome="promoted") == 1
    registry.save_run(Run(version="99990101T000000Z", started_at=now, finished_at=now, outcome="failed"))
    registry.save_run(Run(version="99990102T000000Z", started_at=now))
    wait_until(lambda: get_metric(service, "kithrec_training_running"))
    outcomes = [get_metric(service, "kithrec_last_training_outcome", outcome=name) for name in ("promoted", "failed")]
    assert outcomes == [0, 1]


def test_unknown_paths_and_methods_create_no_new_series(service):
    service.request("PATCH", "/some/path")
    assert (
        get_metric(service, "kithrec_request_duration_seconds_count", method="other", route="none", status="404") >= 1
    )
    assert "/some/path" not in service.get("/metrics").text


def test_pipelined_requests_are_processed_in_order_and_see_earlier_writes(service, new_ids):
    def format_request(line, body="", extra_headers=""):
        headers = f"Host: x\r\nAuthorization: Bearer {service.key}\r\nContent-Length: {len(body)}\r\n{extra_headers}"
        return f"{line} HTTP/1.1\r\n{headers}\r\n{body}"

    read = f"GET /users/{new_ids.ana}/recommendations"
    write = format_request("POST /trust", f'{{"truster_id": "{new_ids.ana}", "trustee_id": "{ACTIVE_USER_ID}"}}')
    requests = [
        format_request(read),
        format_request(read, "{}"),
        write,
        format_request(read),
        format_request(f"{read}?exclude={ITEM_IDS[0]}&limit=0"),
    ]
    with open_socket(service) as connection:
        connection.sendall("".join([*requests, format_request(read, extra_headers="Connection: close\r\n")]).encode())
        matches = re.findall(rb'"source":"(\w+)"|"(accepted)"|"status":(\d+)', read_to_end(connection))
    assert b" ".join(map(b"".join, matches)) == b"popular popular accepted trust 422 trust"


def test_a_client_that_disconnects_does_not_affect_other_requests(service):
    headers = f"HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {service.key}\r\n"
    read = f"GET /users/u/recommendations {headers}\r\n"
    for text in (read, f"POST /trust {headers}Content-Length: 9\r\n\r\n[") + (read * 6,) * 10:
        with open_socket(service) as connection:
            connection.sendall(text.encode())
    assert len(service.get_recommended_ids(ACTIVE_USER_ID)) == 10
    assert "Traceback" not in service.read_log()
