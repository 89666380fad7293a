"""The requests that are timed."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from urllib.parse import quote, urlencode

from kithrec.benchmark.community import HEAVY_RATER, HEAVY_TRUSTER, POPULAR_ITEM, RARE_CATEGORY, Community
from kithrec.benchmark.installation import Server
from kithrec.benchmark.load_client import Workload, encode_request, send_request
from kithrec.benchmark.results import MIXED, MIXED_BASELINE, MIXED_READ_RATIO, PLAIN
from kithrec.errors import KithrecError

Workloads = dict[str, Workload]

PAGE_DEPTH = 900
DEEP_PAGE_USER_COUNT = 100
BATCH_ROW_COUNT = 1000


class RequestFactory:
    """Each workload passes its own `seed`, because a repeated write is a cheap no-op."""

    def __init__(self, community: Community, seed: str) -> None:
        self.community, self.random = community, random.Random(seed)
        self.next_user = cycle(community.users).__next__

    def choose_item(self) -> str:
        return self.random.choice(self.community.items)

    def choose_items(self, count: int) -> list[str]:
        return self.random.choices(self.community.items, k=count)

    def choose_category(self) -> str:
        return quote(self.random.choice(self.community.categories))

    def choose_user(self) -> str:
        return self.random.choice(self.community.users)

    def make_feed_request(self, query: str = "", user: str | None = None) -> bytes:
        return encode_request("GET", f"/users/{user or self.next_user()}/recommendations?limit=10{query}")

    def make_rating_row(self) -> dict[str, object]:
        return {"user_id": self.choose_user(), "item_id": self.choose_item(), "rating": self.random.randint(3, 5)}

    def make_edge_row(self, source: str = "truster_id", target: str = "trustee_id") -> dict[str, object]:
        return dict(zip((source, target), self.random.sample(self.community.users, 2), strict=True))


def require_personal_page(community: Community, server: Server) -> None:
    page = send_request(server, RequestFactory(community, "check").make_feed_request())
    if page["source"] != "personal" or page["model_version"] is None or len(page["items"]) != 10:
        raise KithrecError(f"expected a personal list of 10 items from a model, and the service returned: {page}")


def build_read_workloads(community: Community, server: Server) -> Workloads:
    factory = RequestFactory(community, "reads")

    def make_deep_page_request(user: str) -> bytes:
        cursor = send_request(server, encode_request("GET", f"/users/{user}/recommendations?limit={PAGE_DEPTH}"))[
            "next_cursor"
        ]
        return factory.make_feed_request(f"&cursor={quote(cursor)}", user)

    return {
        PLAIN: factory.make_feed_request,
        "explain": lambda: factory.make_feed_request("&explain=true"),
        "category": lambda: factory.make_feed_request(f"&category={factory.choose_category()}"),
        "rare category": lambda: factory.make_feed_request(f"&category={quote(RARE_CATEGORY)}"),
        "exclude 50": lambda: factory.make_feed_request("&exclude=".join(["", *factory.choose_items(50)])),
        f"page at depth {PAGE_DEPTH}": cycle(
            [make_deep_page_request(user) for user in community.users[:DEEP_PAGE_USER_COUNT]]
        ).__next__,
        "unknown user": lambda: factory.make_feed_request(user=f"unknown.{factory.next_user()}"),
        f"unknown user, depth {PAGE_DEPTH}": cycle([make_deep_page_request("unknown")]).__next__,
        "heavy rater": lambda: factory.make_feed_request(user=HEAVY_RATER),
        "heavy rater, explain": lambda: factory.make_feed_request("&explain=true", HEAVY_RATER),
        "heavy rater, category": lambda: factory.make_feed_request(
            f"&category={factory.choose_category()}", HEAVY_RATER
        ),
        "heavy truster": lambda: factory.make_feed_request(user=HEAVY_TRUSTER),
        "heavy truster, explain": lambda: factory.make_feed_request("&explain=true", HEAVY_TRUSTER),
        "similar": lambda: encode_request("GET", f"/items/{factory.choose_item()}/similar"),
        "similar, explain": lambda: encode_request("GET", f"/items/{factory.choose_item()}/similar?explain=true"),
        "similar to the hit": lambda: encode_request("GET", f"/items/{POPULAR_ITEM}/similar"),
        "rank 100": lambda: encode_request(
            "POST", f"/users/{factory.next_user()}/rank", {"item_ids": factory.choose_items(100)}
        ),
        "rank 100, heavy rater": lambda: encode_request(
            "POST", f"/users/{HEAVY_RATER}/rank", {"item_ids": factory.choose_items(100)}
        ),
        "visitor": lambda: encode_request(
            "POST", "/recommendations", {"item_ids": factory.choose_items(5), "trustee_ids": [factory.next_user()]}
        ),
        "trust suggestions": lambda: encode_request("GET", f"/users/{factory.next_user()}/trust-suggestions"),
        "trust suggestions, explain": lambda: encode_request(
            "GET", f"/users/{factory.next_user()}/trust-suggestions?explain=true"
        ),
        "trust suggestions, heavy rater": lambda: encode_request("GET", f"/users/{HEAVY_RATER}/trust-suggestions"),
        "trust suggestions, heavy truster": lambda: encode_request("GET", f"/users/{HEAVY_TRUSTER}/trust-suggestions"),
        "user record": lambda: encode_request("GET", f"/users/{factory.next_user()}"),
        **{path: partial(encode_request, "GET", path) for path in ("/healthz", "/readyz", "/metrics")},
    }


def build_other_read_workloads(community: Community) -> Workloads:
    """Routes with no target: very large responses, and those that only a browser requests."""
    factory = RequestFactory(community, "other reads")
    dashboard_paths = (f"/dashboard/api/{name}" for name in ("community", "models", "example"))
    return {
        "1,000 items a page": lambda: encode_request("GET", f"/users/{factory.next_user()}/recommendations?limit=1000"),
        "user record, heavy rater": lambda: encode_request("GET", f"/users/{HEAVY_RATER}"),
        **{path: partial(encode_request, "GET", path) for path in ("/", "/docs", "/openapi.json", *dashboard_paths)},
        "/dashboard/api/users": lambda: encode_request("GET", f"/dashboard/api/users?prefix={factory.next_user()[:3]}"),
        "/dashboard/api/user": lambda: encode_request("GET", f"/dashboard/api/user?user_id={factory.next_user()}"),
    }


def build_mixed_workloads(community: Community, seed: str = "mixed") -> Workloads:
    factory = RequestFactory(community, seed)

    def generate_requests() -> Iterator[bytes]:
        for path, make_row in cycle([("/ratings", factory.make_rating_row)] * 4 + [("/trust", factory.make_edge_row)]):
            yield from (factory.make_feed_request() for _ in range(round(MIXED_READ_RATIO / (1 - MIXED_READ_RATIO))))
            yield encode_request("POST", path, make_row())

    return {MIXED_BASELINE: factory.make_feed_request, MIXED: generate_requests().__next__}


def build_write_workloads(community: Community) -> Workloads:
    factory = RequestFactory(community, "writes")
    return {
        **_build_post_and_delete("/ratings", factory.make_rating_row),
        **_build_post_and_delete(
            "/ratings", lambda: factory.make_rating_row() | {"item_id": POPULAR_ITEM}, ", the hit"
        ),
        **_build_post_and_delete(
            "/ratings", lambda: factory.make_rating_row() | {"user_id": HEAVY_RATER}, ", heavy rater"
        ),
        **_build_post_and_delete("/trust", factory.make_edge_row),
        **_build_post_and_delete("/blocks", lambda: factory.make_edge_row("blocker_id", "blocked_id")),
        f"POST /ratings, {BATCH_ROW_COUNT} rows": lambda: encode_request(
            "POST", "/ratings", [factory.make_rating_row() for _ in range(BATCH_ROW_COUNT)]
        ),
        "POST /items": lambda: encode_request(
            "POST", "/items", {"item_id": factory.choose_item(), "title": factory.choose_user()}
        ),
        "POST /users": lambda: encode_request("POST", "/users", {"user_id": factory.next_user(), "private": True}),
    }


def build_erasure_workloads(community: Community) -> Workloads:
    """Run these last, because the service skips writes for erased users."""
    requests = (encode_request("DELETE", f"/users/{user}") for user in reversed(community.users))
    return {"DELETE /users": lambda: next(requests, None)}


def _build_post_and_delete(path: str, make_row: Callable[[], dict[str, object]], name_suffix: str = "") -> Workloads:
    """Only rows that were posted are deleted, because deleting a missing row is a cheap no-op."""
    posted_rows: deque[dict[str, object]] = deque()

    def make_post_request() -> bytes:
        posted_rows.append(make_row())
        return encode_request("POST", path, posted_rows[-1])

    def make_delete_request() -> bytes | None:
        if not posted_rows:
            return None
        ids = {name: id_ for name, id_ in posted_rows.popleft().items() if name.endswith("_id")}
        return encode_request("DELETE", f"{path}?{urlencode(ids)}")

    return {f"POST {path}{name_suffix}": make_post_request, f"DELETE {path}{name_suffix}": make_delete_request}
