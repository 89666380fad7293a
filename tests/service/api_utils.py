"""Functions that call a service's API and check its responses."""

import os
import socket
from contextlib import ExitStack, contextmanager
from uuid import uuid4

from tests.faults.deployments import COMMUNITY
from tests.servers import Client, wait_until

READ_KEY = "key-that-only-reads"
ITEM_IDS = COMMUNITY.snapshot.items.ids
ACTIVE_USER_ID = COMMUNITY.snapshot.users.ids[COMMUNITY.snapshot.ratings.users[-1]]  # has ratings
LATEST_TIMESTAMP = float(COMMUNITY.snapshot.ratings.times.max())


def create_startup_hook(statement, directory):
    """Return the environment variables that make a server execute the Python `statement` at start-up."""
    (directory / "sitecustomize.py").write_text(statement)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))}


def post_ratings(server, user, *items, **fields):
    """Post likes, unless `fields` has a rating. They are dated LATEST_TIMESTAMP, so that trends do not change."""
    rows = [{"user_id": user, "item_id": item, "timestamp": LATEST_TIMESTAMP} | fields for item in items]
    return server.request_json("POST", "/ratings", rows)


def post_trust(server, truster, *trustees):
    return server.request_json(
        "POST", "/trust", [{"truster_id": truster, "trustee_id": trustee} for trustee in trustees]
    )


def get_item_ids(page):
    return [item["item_id"] for item in page["items"]]


def get_named_user_ids(page):
    return {user for item in page["items"] for reason in item["reasons"] for user in reason.get("user_ids", ())}


def assert_problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    document = response.json()
    assert (document["status"], document["request_id"]) == (status, response.headers["x-request-id"])
    return document


def wait_for_log_record(server, request_id):
    return wait_until(
        lambda: next((record for record in server.read_log_records() if record.get("request_id") == request_id), None)
    )


@contextmanager
def open_socket(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        yield connection


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


@contextmanager
def connect_to_each_worker(server, worker_count):
    """Yield a client for each worker, by process id. Its keep-alive connection binds it to that worker."""
    clients = {}
    with ExitStack() as stack:

        def add_client():
            client = stack.enter_context(Client(server.url, server.key))
            request_id = uuid4().hex
            client.get("/healthz", headers={"X-Request-ID": request_id})
            clients.setdefault(wait_for_log_record(server, request_id)["pid"], client)
            return len(clients) == worker_count

        wait_until(add_client, 120)
        yield clients
