"""How each kind of change applies to the live graph."""

from collections.abc import Callable, Sequence

import numpy as np

from kithrec.community import changes
from kithrec.community.arrays import Flags, Indices
from kithrec.community.scale import RatingScale
from kithrec.community.snapshot import Items
from kithrec.ranking.graph.id_map import IdMap
from kithrec.ranking.graph.interactions import create_interactions
from kithrec.ranking.graph.live_graph import LiveGraph


def apply_change(graph: LiveGraph, change: changes.Change) -> None:
    social, interactions = graph.social, graph.interactions.edges

    def add_ids(id_map: IdMap, ids: Sequence[str]) -> Indices:
        indices = id_map.add_ids(ids)
        graph.ensure_capacity()
        return indices

    def change_edges(method: Callable[[Indices, Indices, Flags], None], *ids: Sequence[str]) -> Indices:
        sources, targets = (add_ids(graph.users.ids, column) for column in ids)
        method(sources, targets, graph.users.ignored)
        return np.concatenate([sources, targets])

    def set_items(items: Items) -> None:
        graph.items.set_items(indices := add_ids(graph.items.ids, items.ids), items)
        graph.items.update_availability(indices, graph.popularity.counts)

    match change:
        case changes.Rated(user_ids, item_ids, values, times):
            users, items = add_ids(graph.users.ids, user_ids), add_ids(graph.items.ids, item_ids)
            entries = create_interactions(items, values, times, graph.interactions.scale)
            graph.count_interactions(users, entries, +1)
            graph.count_interactions(*interactions.put_edges(users, entries), -1)
        case changes.Unrated(user_ids, item_ids):
            users, items = add_ids(graph.users.ids, user_ids), add_ids(graph.items.ids, item_ids)
            graph.count_interactions(*interactions.remove_edges(users, items), -1)
        case changes.Trusted(truster_ids, trustee_ids):
            change_edges(social.add_trust, truster_ids, trustee_ids)
        case changes.Untrusted(truster_ids, trustee_ids):
            change_edges(social.remove_trust, truster_ids, trustee_ids)
        case changes.Blocked(blocker_ids, blocked_ids):
            graph.changed_users.update(change_edges(social.add_blocks, blocker_ids, blocked_ids).tolist())
        case changes.Unblocked(blocker_ids, blocked_ids):
            graph.changed_users.update(change_edges(social.remove_blocks, blocker_ids, blocked_ids).tolist())
        case changes.ItemsSet(item_ids, categories, hidden):
            set_items(Items(item_ids, np.ones(len(item_ids), bool), np.array(hidden, bool), categories))
        case changes.ItemsUnlisted(item_ids):
            unset = np.zeros(len(item_ids), bool)
            set_items(Items(item_ids, unset, unset, [()] * len(item_ids)))
        case changes.UsersSet(user_ids, private, ignored):
            _set_users(graph, add_ids(graph.users.ids, user_ids), np.array(private, bool), np.array(ignored, bool))
        case changes.Erased(id_hashes):
            _erase_users(graph, graph.users.ids.find_hashes(id_hashes))
        case changes.ScaleSet(tops):
            graph.set_stored_scale(RatingScale(tops[-1]))


def _set_users(graph: LiveGraph, users: Indices, private: Flags, ignored: Flags) -> None:
    was_ignored, interactions = graph.users.ignored[users], graph.interactions.edges.forward
    graph.count_interactions(*interactions.gather_entries(users[ignored & ~was_ignored]), -1)
    graph.users.set_flags(users, private, ignored)
    graph.count_interactions(*interactions.gather_entries(users[was_ignored & ~ignored]), +1)
    trustees = graph.social.trust.forward.gather_neighbours(users[ignored != was_ignored])
    graph.social.count_followers(trustees, graph.users.ignored)
    graph.changed_users.update(users.tolist())


def _erase_users(graph: LiveGraph, users: Indices) -> None:
    graph.count_interactions(*graph.interactions.edges.remove_sources(users), -1)
    block_partners = graph.social.remove_users(users, graph.users.ignored)
    graph.users.set_flags(users, private=False, ignored=False)
    graph.users.ever_erased[users] = True
    graph.changed_users.update(users.tolist(), block_partners.tolist())
