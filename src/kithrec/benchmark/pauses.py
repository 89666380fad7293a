"""Measures the longest pause in reads during each bulk change, and the restart after them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

from kithrec.benchmark import results as names
from kithrec.benchmark.bulk_changes import LARGE_CATEGORY, generate_bulk_changes, write_import_file
from kithrec.benchmark.commands import RECORD_KINDS, ProgressCallback
from kithrec.benchmark.community import Community
from kithrec.benchmark.installation import Installation, Server
from kithrec.benchmark.load_client import Connection, encode_request, send_request
from kithrec.benchmark.results import BenchmarkResult, Pause
from kithrec.benchmark.workloads import RequestFactory, require_personal_page

SHORT_TRAINING_MODULE = "kithrec.benchmark.short_training"
READ_INTERVAL_SECONDS = 0.002  # between a response and the next read, and so the resolution of a pause
TRAILING_ROUND_COUNT = 5  # rounds of reads after a change is acknowledged, to include any deferred work


def measure_pauses(
    installation: Installation, community: Community, result: BenchmarkResult, report_progress: ProgressCallback
) -> None:
    """Populate the empty `installation` and add to `result`. Its data is then unusable for other measurements."""
    report_progress(f"{result.name}: importing and training for the pauses")
    import_and_train(installation, community)
    import_path = installation.home / "more-ratings.csv"
    import_row_count = write_import_file(community, import_path)

    with installation.run_server() as server:
        result.start_seconds[names.FIRST_START] = server.ready_seconds
        require_personal_page(community, server)
        factory = RequestFactory(community, "pauses")

        def record_pause(name: str, apply_change: Callable[[], object]) -> None:
            result.pauses[name] = pause = measure_pause(server, partial(_make_reads, factory), apply_change)
            report_progress(f"{result.name}: {name}: longest read {pause.longest_read_ms:,.0f} ms")

        record_pause("no change", lambda: None)
        for name, requests in generate_bulk_changes(community):
            record_pause(name, partial(_send_requests, server, requests))
        record_pause(
            f"importing {import_row_count:,} ratings",
            partial(installation.run_command, "import", "ratings", import_path),
        )
    with installation.run_server() as server:
        result.start_seconds[names.RESTART] = server.ready_seconds


def import_and_train(installation: Installation, community: Community) -> None:
    for kind in RECORD_KINDS:
        installation.run_command("import", kind, community.directory / f"{kind}.csv")
    installation.run_command(module=SHORT_TRAINING_MODULE)


def measure_pause(server: Server, make_reads: Callable[[], list[bytes]], apply_change: Callable[[], object]) -> Pause:
    """Send rounds of `make_reads()` over one connection while `apply_change` runs, and for a short time after."""
    finished, connection = Event(), Connection(server.port)

    def read_until_finished() -> tuple[list[float], int]:
        latencies, stale_count, trailing_round_count = [], 0, 0
        while trailing_round_count < TRAILING_ROUND_COUNT:
            trailing_round_count += finished.is_set()
            for message in make_reads():
                stale_count += connection.send_and_receive(message)["stale"]
                latencies.append(time.perf_counter() - connection.sent_at)
                time.sleep(READ_INTERVAL_SECONDS)
        return latencies, stale_count

    with connection.socket, ThreadPoolExecutor(1) as executor:
        reader, start_time = executor.submit(read_until_finished), time.perf_counter()
        try:
            apply_change()
        finally:
            finished.set()
        change_seconds = time.perf_counter() - start_time
        latencies, stale_count = reader.result()
    return Pause(1e3 * max(latencies), change_seconds, len(latencies), stale_count)


def _make_reads(factory: RequestFactory) -> list[bytes]:
    return [
        factory.make_feed_request(),
        factory.make_feed_request(f"&explain=true&category={factory.choose_category()}"),
        factory.make_feed_request(f"&category={LARGE_CATEGORY}"),
        factory.make_feed_request(user="unknown"),
        encode_request("GET", f"/items/{factory.choose_item()}/similar"),
        encode_request("GET", f"/users/{factory.next_user()}/trust-suggestions"),
    ]


def _send_requests(server: Server, requests: Sequence[bytes]) -> None:
    for message in requests:
        send_request(server, message)
