"""A rare item gives away nothing of a protected liker, and a model serves no history that the store lacks."""

import random
from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pytest

from kithrec.community.changes import Blocked, Erased, Rated, Unblocked, Unrated, UsersSet
from kithrec.community.ids import hash_id
from kithrec.model.bundle import MANIFEST_FILE
from kithrec.ranking.artifacts.concealment import MIN_LIKERS, MIN_LIKES
from kithrec.ranking.artifacts.loading import GRAPH, ModelArtifacts
from kithrec.ranking.graph.live_graph import LiveGraph
from kithrec.ranking.pages import Query
from kithrec.ranking.rankers.feed import ITEM_FEATURES
from kithrec.ranking.rankers.ranking_models import RankingModels
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.scoring.ranking_model import RankingModel
from kithrec.training.stage import TrainingConfig, train_stage
from kithrec.training.torch_process.client import start_torch_process
from tests.communities import apply_ratings, apply_trust, build_snapshot, get_item_ids, truncate_snapshot

ITEM_MODEL = RankingModel.from_weights(
    [spec.group not in ("order", "context") for spec in ITEM_FEATURES], reference_distance=2
)
PROTECTIONS = {
    "private": lambda case: UsersSet([case.member], [True], [False]),
    "ignored": lambda case: UsersSet([case.member], [False], [True]),
    "erased": lambda case: Erased([hash_id(case.member)]),
    "blocked": lambda case: Blocked([case.viewer], [case.member]),
    "blocking": lambda case: Blocked([case.member], [case.viewer]),
}


class Case(NamedTuple):
    """`member` and `viewer` like `rare_item`, and every other `viewer` one more rare item.

    Either `member` or `decoy` likes the secret items."""

    member: str
    viewer: str
    decoy: str
    rare_item: str
    secret_items: list[str]


CASES = [
    Case(f"member{k}", f"viewer{k}", f"decoy{k}", f"rare{k}", [f"secret{k}-{n}" for n in range(6)]) for k in range(8)
]


def generate_snapshot(secret_liker, private=False):
    generator, items = random.Random(0), [f"item{k}" for k in range(60)]
    likes = [(f"user{k}", item) for k in range(150) for item in generator.sample(items, 8)]
    for case in CASES:
        others = [f"{case.rare_item}-fan{k}" for k in range(generator.randrange(MIN_LIKERS - 2))]
        fans = [f"{case.member}-peer{k}" for k in range(generator.randint(2, 6))]
        likes += [(user, item) for user in [*fans, getattr(case, secret_liker)] for item in case.secret_items]
        likes += [(user, case.rare_item) for user in (case.member, case.viewer, *others)]
        if case in CASES[1::2]:
            likes += [(user, f"{case.rare_item}-second") for user in (case.viewer, f"{case.viewer}-peer")]
    snapshot = build_snapshot(likes)
    snapshot.users.private[[snapshot.users.ids.index(case.member) for case in CASES]] = private
    return snapshot


@pytest.fixture(scope="module")
def model_directories(tmp_path_factory):
    """The last goes on from the first, after every member has gone private."""
    directories = {name: tmp_path_factory.mktemp(name) for name in ("member", "decoy", "retrained")}
    config = TrainingConfig("default", 0, generate_snapshot("member").get_scale(), lambda _: None)
    with start_torch_process():
        for secret_liker in ("member", "decoy"):
            train_stage(generate_snapshot(secret_liker), directories[secret_liker], config, None)
        (directories["member"] / MANIFEST_FILE).touch()
        train_stage(generate_snapshot("member", private=True), directories["retrained"], config, directories["member"])
    return directories


def load_recommender(directory):
    return Recommender(LiveGraph.load(directory / GRAPH), ModelArtifacts.load(directory), RankingModels(ITEM_MODEL))


def get_lists(recommender, case, limit=10):
    """Return the lists that the rare item leads to."""
    query = Query(limit, explain=True)
    return [
        recommender.find_similar_items(case.rare_item, query),
        recommender.recommend(case.viewer, query),
        recommender.recommend_to_visitor([case.rare_item], [], query),
        recommender.recommend_to_visitor([], [case.viewer], query),
        recommender.find_similar_items(f"{case.rare_item}-second", query),
    ]


def count_secrets(recommender, case):
    return [len(set(get_item_ids(page)) & set(case.secret_items)) for page in get_lists(recommender, case)]


def test_a_rare_item_leads_to_the_other_likes_of_a_public_liker(model_directories):
    recommender = load_recommender(model_directories["member"])
    counts = np.array([count_secrets(recommender, case) for case in CASES])
    assert counts[:, 0].min() == 6  # every similar list
    assert counts[:, [1, 2, 4]].max(axis=0).tolist() == [6, 6, 6]  # and each other kind of list, in some case


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_lists_are_the_same_with_and_without_a_protected_likers_other_likes(model_directories, protection):
    with_likes, without_likes = (load_recommender(model_directories[name]) for name in ("member", "decoy"))
    for case in CASES:
        for recommender in (with_likes, without_likes):
            recommender.apply_change(PROTECTIONS[protection](case))
            recommender.apply_change(PROTECTIONS[protection](case._replace(member=case.decoy)))  # for equal like counts
        assert get_lists(with_likes, case, 30) == get_lists(without_likes, case, 30)
        ranked = [recommender.rank_items(case.viewer, case.secret_items) for recommender in (with_likes, without_likes)]
        assert ranked[0] == ranked[1]


@pytest.mark.parametrize("protection", ["private", "blocked"])
def test_a_protected_likers_other_likes_do_not_lead_to_the_rare_item(model_directories, protection):
    recommender = load_recommender(model_directories["member"])
    for case in CASES:
        assert case.rare_item in get_item_ids(recommender.find_similar_items(case.secret_items[0], Query()))
        recommender.apply_change(PROTECTIONS[protection](case))
        assert case.rare_item not in get_item_ids(recommender.find_similar_items(case.secret_items[0], Query()))


def test_the_items_without_a_distance_do_not_depend_on_who_is_across_the_block(bundle, community):
    def find_items_without_distance(blocked_user):
        recommender = Recommender.from_bundle(bundle)
        apply_ratings(recommender, "viewer", recommender.graph.items.ids[0], value=5)
        recommender.apply_change(Blocked(["viewer"], [blocked_user]))
        page = recommender.rank_items("viewer", community.items.ids)
        return {item["item_id"] for item in page["items"] if item["distance"] is None}

    heaviest_user = community.users.ids[np.bincount(community.ratings.users).argmax()]
    assert find_items_without_distance(heaviest_user) == find_items_without_distance("stranger")


def test_a_block_conceals_nothing_from_other_members(model_directories):
    recommender, case = load_recommender(model_directories["member"]), CASES[0]
    expected = recommender.recommend(case.viewer, Query())
    recommender.apply_change(Blocked([case.member], ["someone"]))
    assert recommender.recommend(case.viewer, Query()) == expected


def test_the_next_training_neither_learns_nor_inherits_a_private_like_of_a_rare_item(model_directories):
    retrained, unrelated = (load_recommender(model_directories[name]) for name in ("retrained", "decoy"))
    retrained.apply_change(UsersSet([case.member for case in CASES], [False] * len(CASES), [False] * len(CASES)))
    for case in CASES:  # live specs would now count the like, and only the model is in question
        retrained.apply_change(Unrated([case.member], [case.rare_item]))
    counts = [np.mean([count_secrets(recommender, case) for case in CASES]) for recommender in (retrained, unrelated)]
    assert counts[0] < counts[1] + 0.5


@pytest.mark.parametrize("seed", range(3))
def test_masks_follow_the_rule_through_random_changes(bundle, community, seed):
    generator, snapshot = random.Random(seed), truncate_snapshot(community, 15_000)
    recommender, ratings = Recommender.from_bundle(bundle), snapshot.ratings[snapshot.ratings.values >= 2.5]
    learned = {
        (snapshot.users.ids[user], snapshot.items.ids[item])
        for user, item in zip(ratings.users, ratings.items, strict=True)
    }
    likers = {}
    for user, item in sorted(learned):
        likers.setdefault(item, set()).add(user)
    likers = {item: users for item, users in likers.items() if len(users) > 1}
    pairs = generator.sample(
        [(user, item) for item in likers for user in sorted(likers[item]) if len(likers[item]) < 7], 30
    )
    rare_items = {item for item, users in likers.items() if len(users) < MIN_LIKERS}
    light_users = {user for user, count in Counter(chain(*likers.values())).items() if count < MIN_LIKES}
    withdrawn, private, blocked = set(), set(), set()
    for _ in range(150):
        (user, item), turn_on = generator.choice(pairs), generator.random() < 0.5
        state, key, change = generator.choice(
            [
                (withdrawn, (user, item), Rated([user], [item], [1 if turn_on else 5], [None])),
                (private, user, UsersSet([user], [turn_on], [False])),
                (blocked, user, (Blocked if turn_on else Unblocked)(["viewer"], [user])),
            ]
        )
        (state.add if turn_on else state.discard)(key)
        recommender.apply_change(change)
        if generator.random() < 0.1:
            expected_items = set()
            for item, users in likers.items():
                remaining = {user for user in users if (user, item) not in withdrawn}
                if len(remaining) < MIN_LIKERS and (remaining != users or users & (private | blocked)):
                    expected_items.add(item)
            for _ in range(10):  # along users with few likes, to their other rare items
                carriers = {user for item in expected_items & rare_items for user in likers[item]} & light_users
                expected_items |= {item for item in rare_items if likers[item] & carriers}
            expected_users = {user for user, _ in withdrawn}.union(*(likers[item] for item in expected_items))
            graph = recommender.graph
            mask = recommender.read_member("viewer").concealed
            assert {graph.items.ids[index] for index in np.flatnonzero(mask.items)} == expected_items
            assert {graph.users.ids[index] for index in np.flatnonzero(mask.users)} == expected_users


def test_a_model_serves_nothing_of_likes_that_a_restored_store_lacks(bundle, community):
    user_index = np.bincount(community.ratings.users).argmax()
    user, friend = community.users.ids[user_index], community.users.ids[community.ratings.users[0]]
    edges = (community.trust.sources != user_index) & (community.trust.targets != user_index)
    restored = replace(
        community, ratings=community.ratings[community.ratings.users != user_index], trust=community.trust[edges]
    )
    recommender = Recommender.from_snapshot(restored, bundle)
    assert recommender.recommend(user, Query()) == recommender.recommend("stranger", Query())
    for name in (user, "newcomer"):
        apply_trust(recommender, name, friend)
    assert recommender.recommend(user, Query()) == recommender.recommend("newcomer", Query())


def test_a_withdrawn_like_leaves_the_users_own_vector_and_returns_with_it(trained, community):
    user = community.users.ids[np.bincount(community.ratings.users).argmax()]
    context = trained.read_member(user)
    item = trained.graph.items.ids[min(context.liked_items)]
    trained.apply_change(Unrated([user], [item]))
    assert not trained.read_member(user).concealed.shows_user(context.user_index)
    apply_ratings(trained, user, item, value=5)
    assert trained.read_member(user).concealed.shows_user(context.user_index)
