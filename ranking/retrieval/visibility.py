"""Whose likes may count as evidence for a user who has not chosen to trust them."""

from typing import NamedTuple

from kithrec.community.arrays import Flags, Indices
from kithrec.community.compiled import leaf_kernel
from kithrec.ranking.graph.id_map import UNKNOWN
from kithrec.ranking.request import RankingRequest


class Visibility(NamedTuple):
    viewer: int
    blocked_users: Indices
    public: Flags
    in_block: Flags


def get_visibility(request: RankingRequest) -> Visibility:
    user, graph = request.user, request.graph
    return Visibility(user.user_index, user.blocked_users, graph.users.public, graph.social.in_block)


@leaf_kernel
def is_visible(visibility: Visibility, user: int) -> bool:
    """A visitor may be anyone, and so is across every block."""
    viewer, blocked_users, public, in_block = visibility
    return (
        user != viewer and bool(public[user]) and not (in_block[user] and (viewer == UNKNOWN or user in blocked_users))
    )
