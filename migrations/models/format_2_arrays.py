"""Converts a bundle's array files from model format 1 to format 2."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ENTRY = np.dtype([("time", np.float64), ("index", np.int32), ("weight", np.float32), ("type", np.int32)])
NEUTRAL, NEGATIVE_RATING, POSITIVE_RATING, POSITIVE = range(4)

ID_MAP_FILES = {
    "fingerprints": "id_hashes",
    "starts": "offsets",
    "sorted": "sorted_hashes",
    "sorted_rows": "sorted_indices",
    "text": "text",
}
ID_MAPS = {"users": "users/ids", "items": "items/ids", "categories": "items/category_ids"}
ADJACENCIES = {
    "ratings": "interactions/edges",
    "trust": "social/trust",
    "removed_trust": "social/removed_trust",
    "blocks": "social/blocks",
    "filed": "items/item_categories",
}
ARRAYS = {
    "private": "users/private",
    "ignored": "users/ignored",
    "forgotten": "users/ever_erased",
    "followers": "social/follower_counts",
    "listed": "items/listed",
    "hidden": "items/hidden",
    "available": "items/available",
}
# Format 1 stored the features' weights in this order, without names.
ITEM_FEATURES = """
    distance regression recent_regression random_walk co_occurrence votes weighted_votes recent_votes two_hop_votes
    like_count trend_1d trend_4d trend_16d trend_64d mean_position final_like_count liker_activity
    is_outside_model user_like_count user_trustee_count is_new_user
"""
USER_FEATURES = """
    distance trusted_by_trustees trusts_trustees trusted_by_followers trusts_followers shared_likes trusts_user
    follower_count trustee_count interaction_count is_outside_model user_trustee_count user_follower_count
"""
RANKING_MODELS = {"item_blend": ("item_ranking", ITEM_FEATURES), "people_blend": ("user_ranking", USER_FEATURES)}


def convert_arrays(bundle_directory: Path, manifest: dict[str, Any]) -> None:
    """Convert the array files in place. `bundle_directory` is a verified local copy, and `manifest` is in format 1.

    The caller then rewrites manifest.json and checksums.json.
    """
    threshold = re.search(r"under (\S+)", manifest["scale"])
    _convert_graph(bundle_directory / "graph", 2 * float(threshold[1]) if threshold else 0)
    _derive_learned_likes(bundle_directory)
    (bundle_directory / "neighbours/traits.npy").rename(bundle_directory / "neighbours/order_statistics.npy")
    for old_name, (new_name, feature_names) in RANKING_MODELS.items():
        directory = (bundle_directory / old_name).rename(bundle_directory / new_name)
        (directory / "far.npy").rename(directory / "reference_distance.npy")
        (directory / "features.json").write_text(json.dumps(feature_names.split()))


def _convert_graph(directory: Path, scale_top: float) -> None:
    """Format 1 has no removed trust edges, and the change log brings the store's own scale."""
    old_directory = directory.rename(directory.with_name("old_graph"))
    for old_name, new_name in ID_MAPS.items():
        for old_file, new_file in ID_MAP_FILES.items():
            _save_array(directory / new_name / new_file, np.load(old_directory / old_name / f"{old_file}.npy"))
    for old_name, new_name in ARRAYS.items():
        _save_array(directory / new_name, np.load(old_directory / f"{old_name}.npy"))
    _save_array(directory / "interactions/scale_tops", np.full(2, scale_top, np.float64))
    for old_name, new_name in ADJACENCIES.items():
        for direction in ("forward", "backward"):
            spans, pool = np.zeros((1, 3), np.int64), np.zeros(1, ENTRY)
            if (old_directory / old_name).exists():
                spans = np.load(old_directory / old_name / f"{direction}_spans.npy")
                old_pool = np.load(old_directory / old_name / f"{direction}_pool.npy")
                pool = _convert_ratings(old_pool, scale_top) if old_name == "ratings" else _convert_edges(old_pool)
            _save_array(directory / new_name / f"{direction}_spans", spans)
            _save_array(directory / new_name / f"{direction}_pool", pool)
    shutil.rmtree(old_directory)


def _convert_edges(old: NDArray[Any]) -> NDArray[Any]:
    """A value of 0 marked a trust edge across a block."""
    entries = np.empty(len(old), ENTRY)
    entries["time"], entries["index"], entries["weight"] = old["time"], old["other"], 1
    entries["type"] = np.where(old["value"], POSITIVE, NEUTRAL)
    return entries


def _convert_ratings(old: NDArray[Any], scale_top: float) -> NDArray[Any]:
    """A value of NaN marked a like with no value, and 0 an item that was seen."""
    entries, values = _convert_edges(old), old["value"]
    conditions = [np.isnan(values), values == 0, values < scale_top / 2]
    entries["type"] = np.select(conditions, [POSITIVE, NEUTRAL, NEGATIVE_RATING], POSITIVE_RATING)
    entries["weight"] = np.nan_to_num(values, nan=1)
    return entries


def _derive_learned_likes(bundle_directory: Path) -> None:
    """A format-1 model learned every like between its users and its items."""
    user_count, item_count = (
        len(np.load(bundle_directory / f"network/{name}.npy", "r")) for name in ("trustees", "items")
    )
    spans, pool = (
        np.load(bundle_directory / f"graph/interactions/edges/forward_{name}.npy") for name in ("spans", "pool")
    )
    degrees = spans[:-1, 1] - spans[:-1, 0]
    users, entries = np.repeat(np.arange(len(degrees), dtype=np.int32), degrees), pool[: degrees.sum()]
    is_learned = (entries["type"] >= POSITIVE_RATING) & (users < user_count) & (entries["index"] < item_count)
    users, items = users[is_learned], entries["index"][is_learned]
    order = np.argsort(items, kind="stable")
    arrays = {
        "like_starts": np.searchsorted(users, np.arange(user_count + 1)),
        "liked_items": items,
        "liker_starts": np.searchsorted(items[order], np.arange(item_count + 1)),
        "likers": users[order],
    }
    for name, array in arrays.items():
        _save_array(bundle_directory / "learned_likes" / name, array)


def _save_array(path: Path, array: NDArray[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array, allow_pickle=False)
