"""Loading every kernel and mapping every page, so that no request has to wait for one."""

from kithrec.community.changes import Blocked, Erased, ItemsSet, Rated, Trusted, Unrated, UsersSet
from kithrec.community.ids import hash_id
from kithrec.community.snapshot import Snapshot
from kithrec.model.bundle import make_resident
from kithrec.ranking.pages import Query
from kithrec.ranking.recommender import Recommender

# Between them, these changes and the feeds of "a" after each run every kernel that needs no model.
SAMPLE_CHANGES = (
    Rated("abb", "xyz", [5, 4, None], [0, 0, None]),
    Trusted("a", "b"),
    Blocked("a", "c"),
    ItemsSet("x", ["k"], [False]),
    Unrated("b", "z"),
    Rated("a", "y", [5], [86_400]),
    UsersSet("b", [False], [True]),
    Erased([hash_id("c")]),
)


def load_kernels() -> None:
    """Load, or compile, the kernels that need no model."""
    recommender = Recommender.from_snapshot(Snapshot.create_empty(), None)
    for change in SAMPLE_CHANGES:
        recommender.apply_change(change)
        recommender.recommend("a", Query(1))
    _request_lists(recommender)


def warm_up(recommender: Recommender) -> None:
    network, neighbours, _ = recommender.model
    for arrays in (*recommender.graph.list_arrays(), neighbours._asdict(), network.arrays if network else {}):
        make_resident(arrays)
    load_kernels()
    _request_lists(recommender)


def _request_lists(recommender: Recommender) -> None:
    graph = recommender.graph
    user_id, item_id = (ids[0] if len(ids) else "" for ids in (graph.users.ids, graph.items.ids))
    first_page = recommender.recommend(user_id, Query(1, explain=True))
    recommender.recommend(user_id, Query(cursor=first_page["next_cursor"]))
    recommender.find_similar_items(item_id, Query())
    recommender.suggest_trust(user_id, 1)
