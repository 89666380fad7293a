import pytest

from kithrec.ranking.pages import Query
from kithrec.ranking.recommender import Recommender
from tests.communities import create_untrained_recommender, truncate_snapshot


@pytest.fixture(scope="module")
def facts(community):
    snapshot = truncate_snapshot(community, 15_000)
    users, items, ratings = snapshot.users.ids, snapshot.items.ids, snapshot.ratings[snapshot.ratings.values >= 2.5]
    likes = {(users[user], items[item]) for user, item in zip(ratings.users, ratings.items, strict=True)}
    return likes, {(users[a], users[b]) for a, b in zip(snapshot.trust.sources, snapshot.trust.targets, strict=True)}


@pytest.mark.parametrize("blend", [True, False])
def test_reasons_are_true_and_change_no_list(bundle, community, facts, blend):
    recommender, (likes, trusts), kinds = Recommender.from_bundle(bundle, blend=blend), facts, set()
    for user in community.users.ids[:60]:
        page = recommender.recommend(user, Query(explain=True))
        for item in page["items"]:
            for reason in item.pop("reasons"):
                kinds.add(reason["kind"])
                assert all((user, v) in trusts and (v, item["item_id"]) in likes for v in reason.get("user_ids", ()))
                assert all((user, liked) in likes for liked in reason.get("item_ids", ()))
        assert page == recommender.recommend(user, Query())
    assert kinds >= {"trusted", "similar"}
    assert ("trending" in kinds) == blend


def test_suggestions_are_strangers_with_true_reasons(trained, community, facts):
    (likes, trusts), kinds = facts, set()
    for user in community.users.ids[:60]:
        people = trained.suggest_trust(user, 10, explain=True)
        assert len({person["user_id"] for person in people} - {user}) == 10
        for other, reasons in ((person["user_id"], person["reasons"]) for person in people):
            assert (user, other) not in trusts
            for reason in reasons:
                kinds.add(reason["kind"])
                assert all({(user, v), (v, other)} <= trusts for v in reason.get("user_ids", ()))
                assert all({(user, item), (other, item)} <= likes for item in reason.get("item_ids", ()))
                assert reason["kind"] != "trusts_you" or (other, user) in trusts
    assert kinds >= {"trusted", "shared_taste"}


def test_a_friend_is_named_for_a_like_and_not_for_a_dislike():
    recommender = create_untrained_recommender([("bo", "good", 5), ("bo", "bad", 1), ("cy", "bad", 4)], [("ana", "bo")])
    reasons = {item["item_id"]: item["reasons"] for item in recommender.recommend("ana", Query(explain=True))["items"]}
    assert reasons == {"good": [{"kind": "trusted", "user_ids": ["bo"]}], "bad": [{"kind": "popular"}]}
