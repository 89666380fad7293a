import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx

from tests.faults.deployments import THOROUGH, USERS
from tests.servers import run_server, wait_until

KILL_COUNT = 20 if THOROUGH else 2
ROUND_COUNT = 50 if THOROUGH else 8
ITEM_IDS = ["a", "b", "c", "d", "e"]


def write_until_killed(server, writer, sent, acknowledged):
    with suppress(httpx.TransportError):
        for index in count():
            user = f"{writer}-{index}"
            sent.append(user)
            server.request_json("POST", "/ratings", [{"user_id": user, "item_id": item} for item in ITEM_IDS])
            acknowledged.append(user)


def kill_during_writes(server, name, min_acknowledged_count):
    sent, acknowledged = [], []
    with ThreadPoolExecutor(4) as executor:
        writers = [executor.submit(write_until_killed, server, f"{name}-{n}", sent, acknowledged) for n in range(4)]
        try:
            wait_until(lambda: len(acknowledged) >= min_acknowledged_count)
        finally:
            server.kill()
    for writer in writers:
        writer.result()
    return sent, acknowledged


def test_every_acknowledged_write_survives_kill_9_and_no_list_is_stored_in_part(deployment):
    generator = random.Random(0)
    sent, acknowledged = [], []
    for start_index in range(KILL_COUNT + 1):
        with run_server(deployment.settings, workers=2 if THOROUGH and start_index % 2 else 1) as server:
            for user in sent:
                stored = sorted(rating.item_id for rating in deployment.store.read_user_record(user).lists["ratings"])
                assert stored == ITEM_IDS or (stored == [] and user not in acknowledged)
            for user in acknowledged[-4:]:
                assert len(server.request_json("GET", f"/users/{user}")["ratings"]) == len(ITEM_IDS)
                assert server.get_page(user)["source"] == "personal"
            if start_index < KILL_COUNT:
                sent, acknowledged = kill_during_writes(
                    server, start_index, min_acknowledged_count=generator.randrange(10, 60)
                )


def write_and_read_back(replicas, writer):
    generator, user = random.Random(writer), USERS[writer]
    for index in range(ROUND_COUNT):
        top_item_id = generator.choice(replicas).get_recommended_ids(user)[0]
        ratings = [
            {"user_id": other, "item_id": item, "rating": writer % 5 + 1} for other in "xyz" for item in ITEM_IDS
        ]
        ratings.append({"user_id": user, "item_id": top_item_id, "rating": 5})
        generator.choice(replicas).request_json("POST", "/ratings", generator.sample(ratings, len(ratings)))
        assert not any(top_item_id in replica.get_recommended_ids(user, limit=200) for replica in replicas)

        new_user_id = f"new-{writer}-{index}"
        edges = [{"truster_id": other, "trustee_id": trustee} for other in "xyz" for trustee in USERS[:5]]
        edges.append({"truster_id": new_user_id, "trustee_id": user})
        generator.choice(replicas).request_json("POST", "/trust", generator.sample(edges, len(edges)))
        assert [replica.get_page(new_user_id)["source"] for replica in replicas] == ["trust", "trust"]
        generator.choice(replicas).request_json(
            "DELETE", "/trust", truster_id="x", trustee_id=generator.choice(USERS[:5])
        )


def test_eight_writers_with_overlapping_lists_see_each_write_at_once_on_two_replicas(deployment, tmp_path):
    with (
        run_server(deployment.create_replica_settings(tmp_path / "one")) as first_replica,
        run_server(deployment.create_replica_settings(tmp_path / "two")) as second_replica,
    ):
        with ThreadPoolExecutor(8) as executor:
            list(executor.map(lambda writer: write_and_read_back([first_replica, second_replica], writer), range(8)))
        assert all(first_replica.get_page(user) == second_replica.get_page(user) for user in [*USERS[:8], *"xyz"])
