"""What a list promises, with a trained model."""

import random
from functools import partial

import numpy as np
import pytest

from kithrec.community.changes import Blocked, Erased, ItemsSet, Unblocked, Untrusted, UsersSet
from kithrec.community.ids import hash_id
from kithrec.ranking.pages import MAX_DEPTH, CursorError, Query
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.retrieval.preparation import compute_encoding
from kithrec.ranking.warm_up import warm_up
from tests.communities import (
    apply_ratings,
    apply_trust,
    create_untrained_recommender,
    get_item_ids,
    recommend_item_ids,
    truncate_snapshot,
)

DAY = 86_400


@pytest.fixture
def user(community):
    """A regular who trusts several people."""
    trusts, rates = (np.bincount(rows, minlength=600) for rows in (community.trust.sources, community.ratings.users))
    return community.users.ids[np.flatnonzero((trusts >= 4) & (rates >= 15))[0]]


@pytest.fixture
def heavy_user(community):
    """The user with the most ratings."""
    return community.users.ids[np.bincount(community.ratings.users).argmax()]


def get_rated_items(recommender, user):
    graph = recommender.graph
    return {
        graph.items.ids[index]
        for index in graph.interactions.edges.forward.get_list(graph.users.ids.get_index(user))["index"]
    }


def iterate_pages(recommender, user, limit, **query):
    page = {"next_cursor": None}
    while "items" not in page or page["next_cursor"]:
        page = recommender.recommend(user, Query(limit, page["next_cursor"], **query))
        yield page


def test_the_source_says_what_is_known(trained, user):
    apply_trust(trained, "newcomer", user)
    sources = [trained.recommend(name, Query())["source"] for name in (user, "newcomer", "stranger")]
    assert sources == ["personal", "trust", "popular"]


def test_dislikes_and_trust_that_counts_for_nothing_are_no_source(trained, community, user, heavy_user):
    trained.apply_change(UsersSet([heavy_user], [True], [False]))
    apply_ratings(trained, "newcomer", *community.items.ids[:3], value=1)
    apply_trust(trained, "newcomer", heavy_user)
    assert trained.recommend("newcomer", Query())["source"] == "popular"
    apply_trust(trained, "newcomer", user)
    assert trained.recommend("newcomer", Query())["source"] == "trust"


@pytest.mark.parametrize("blend", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_list_is_one_order_that_limit_and_cursor_only_cut(bundle, community, seed, blend):
    recommender, generator = Recommender.from_bundle(bundle, blend=blend), random.Random(seed)
    user, item = generator.choice(community.users.ids), generator.choice(community.items.ids)
    options = {"exclude": generator.sample(community.items.ids, 50)}
    options["categories"] = community.items.categories[0] if seed % 2 else ()
    for get_page in (
        partial(recommender.recommend, user),
        partial(recommender.find_similar_items, item),
        partial(recommender.recommend_to_visitor, [item], [user]),
    ):
        whole = get_page(Query(MAX_DEPTH, **options))
        scores = [entry["score"] for entry in whole["items"]]
        assert scores == sorted(scores, reverse=True)
        for limit in (1, 9, 10, 11, 50, 130):
            assert get_page(Query(limit, **options))["items"] == whole["items"][:limit]
        pages = [get_page(Query(3, **options))]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(get_page(Query(generator.choice([1, 7, 10, 40, 250]), cursor, **options)))
        assert [item_id for page in pages for item_id in get_item_ids(page)] == get_item_ids(whole)
    suggestions = recommender.suggest_trust(user, 200)
    assert all(recommender.suggest_trust(user, limit) == suggestions[:limit] for limit in (1, 10, 11, 60))


def test_someone_who_was_unfollowed_is_not_suggested(trained, user):
    def get_suggestions():
        return [person["user_id"] for person in trained.suggest_trust(user, 1000)]

    first = get_suggestions()[0]
    apply_trust(trained, user, first)
    trained.apply_change(Untrusted([user], [first]))
    assert first not in get_suggestions()


def test_following_someone_seldom_makes_one_their_first_suggestion(trained, community):
    generator, first_count = random.Random(0), 0
    for _ in range(50):
        user = generator.choice(community.users.ids)
        follower = generator.choice(trained.suggest_trust(user, 1000))["user_id"]
        apply_trust(trained, follower, user)
        [first] = trained.suggest_trust(user, 1)
        first_count += first["user_id"] == follower
    assert first_count <= 5


def test_a_new_trust_edge_changes_the_next_answer(trained, user, heavy_user):
    before = trained.recommend(user, Query())
    preview = trained.recommend(user, Query(), also_trusting=[heavy_user])
    assert trained.recommend(user, Query()) == before
    apply_trust(trained, user, heavy_user)
    after = trained.recommend(user, Query())
    assert after == preview
    assert [item["distance"] for item in after["items"]] != [item["distance"] for item in before["items"]]


def test_a_new_user_is_served_from_their_first_trust_edge(trained, user):
    apply_trust(trained, "newcomer", user)
    page = trained.recommend("newcomer", Query())
    assert len(set(get_item_ids(page)) & get_rated_items(trained, user)) > len(
        set(recommend_item_ids(trained, "stranger")) & get_rated_items(trained, user)
    )
    assert any(item["distance"] for item in page["items"])


def test_a_new_item_is_recommended_from_its_first_rating(trained, community, user):
    apply_ratings(trained, user, "debut", value=5, time=community.ratings.times.max())
    apply_trust(trained, "newcomer", user)
    assert "debut" in recommend_item_ids(trained, "newcomer", 50)
    assert set(get_item_ids(trained.find_similar_items("debut", Query()))) & get_rated_items(trained, user)


def test_paging_reaches_its_depth_with_no_repeat_while_ratings_arrive(trained, user, heavy_user):
    served = []
    for page in iterate_pages(trained, user, 170):
        served += get_item_ids(page)
        apply_ratings(trained, heavy_user, *get_item_ids(page)[:20], f"new-{len(served)}", value=5)
    assert len(set(served)) == len(served) == MAX_DEPTH
    assert not set(served) & get_rated_items(trained, user)


def test_a_cursor_holds_for_another_model(trained, community, user):
    first = trained.recommend(user, Query(100))
    second = Recommender.from_snapshot(community, None).recommend(user, Query(100, first["next_cursor"]))
    assert len(set(get_item_ids(first) + get_item_ids(second))) == 200


@pytest.mark.parametrize("cursor", ["!", "abc", "é", "A" * 8, "A" * 6000])
def test_a_made_up_cursor_is_refused(trained, cursor):
    with pytest.raises(CursorError):
        trained.recommend("ana", Query(cursor=cursor))


def test_a_narrow_category_comes_whole_and_in_order(trained, community, user):
    chosen = [item for item in community.items.ids[::50] if item not in get_rated_items(trained, user)]
    trained.apply_change(ItemsSet(chosen, [["rare", "odd"]] * len(chosen), [False] * len(chosen)))
    served = [
        item
        for page in iterate_pages(trained, user, 7, categories=["rare", "odd", "none"])
        for item in get_item_ids(page)
    ]
    assert served == get_item_ids(trained.rank_items(user, chosen))
    assert recommend_item_ids(trained, user, categories=["none"]) == []


@pytest.mark.parametrize("size", [13, 21, 45])
def test_tied_items_of_a_category_keep_their_order_whatever_was_filed_or_asked_first(trained, community, size):
    tied, lists = [f"tied-{k}" for k in range(size)], []
    apply_ratings(trained, "fan", *tied, value=5)
    for name, step in (("first", 1), ("second", -1)):
        categories = [f"{name}-{k % 2}" for k in range(size)]
        trained.apply_change(ItemsSet(tied[::step], [[category] for category in categories], [False] * size))
        lists.append(
            [recommend_item_ids(trained, user, categories=categories[:2][::step]) for user in community.users.ids[:50]]
        )
    assert lists[0] == lists[1]


def test_a_wide_category_gives_a_full_page_of_its_own(trained, community, user):
    chosen = community.items.ids[:1000]
    trained.apply_change(ItemsSet(chosen, [["wide"]] * 1000, [False] * 1000))
    served = recommend_item_ids(trained, user, 20, categories=["wide"])
    assert len(served) == 20 and set(served) <= set(chosen)


def test_a_category_follows_its_items_and_their_likes_after_it_was_asked_for():
    items = [f"i{k}" for k in range(1000)]
    recommender = create_untrained_recommender([("ana", "i1"), ("bo", "i1"), ("ana", "i2")])
    recommender.apply_change(ItemsSet(items, [["wide"]] * 1000, [False] * 1000))
    assert recommend_item_ids(recommender, "stranger", 2, categories=["wide"]) == ["i1", "i2"]
    for fan in "xyz":
        apply_ratings(recommender, fan, "i3", "outside")
    assert recommend_item_ids(recommender, "stranger", 2, categories=["wide"]) == ["i3", "i1"]
    recommender.apply_change(ItemsSet(["i3", "outside"], [[], ["wide"]], [False] * 2))
    assert recommend_item_ids(recommender, "stranger", 2, categories=["wide"]) == ["outside", "i1"]


def test_a_user_who_rated_nearly_everything_gets_the_rest(trained, community):
    apply_ratings(trained, "completist", *community.items.ids[:-4], value=5)
    page = trained.recommend("completist", Query())
    assert (set(get_item_ids(page)), page["next_cursor"]) == (set(community.items.ids[-4:]), None)


def test_hidden_excluded_and_seen_items_stay_out(trained, user):
    hidden, excluded, seen = recommend_item_ids(trained, user, 3)
    trained.apply_change(ItemsSet([hidden], [[]], [True]))
    apply_ratings(trained, user, seen, value=0)
    served = recommend_item_ids(trained, user, 100, exclude=[excluded, "unknown"])
    assert len(served) == 100 and not {hidden, excluded, seen} & set(served)


def test_rank_keeps_rated_and_unknown_items_and_drops_hidden_ones(trained, user):
    best, hidden = recommend_item_ids(trained, user, 2)
    rated = min(get_rated_items(trained, user))
    trained.apply_change(ItemsSet([hidden], [[]], [True]))
    page = trained.rank_items(user, ["unknown", hidden, rated, best, best], explain=True)
    assert sorted(get_item_ids(page)[:2]) == sorted([best, rated]) and get_item_ids(page)[2:] == ["unknown"]
    assert [item["score"] for item in page["items"]] == sorted((item["score"] for item in page["items"]), reverse=True)


@pytest.mark.parametrize("value", [0, 1, 2])
def test_a_low_rating_pulls_nothing_and_is_no_vote(trained, user, heavy_user, value):
    apply_trust(trained, "follower", heavy_user)
    item = next(
        item for item in recommend_item_ids(trained, user, 50) if item not in get_rated_items(trained, heavy_user)
    )
    own, followers = (trained.recommend(name, Query(exclude=[item])) for name in (user, "follower"))
    score = trained.rank_items("follower", [item])["items"][0]["score"]
    apply_ratings(trained, user, item, value=value)
    apply_ratings(trained, heavy_user, item, value=value)
    assert get_item_ids(trained.recommend(user, Query())) == get_item_ids(own)
    assert trained.rank_items("follower", [item])["items"][0]["score"] == pytest.approx(score)
    assert recommend_item_ids(trained, "follower", exclude=[item]) == get_item_ids(followers)


@pytest.mark.parametrize(
    "change",
    [
        lambda user: UsersSet([user], [True], [False]),
        lambda user: UsersSet([user], [False], [True]),
        lambda user: Blocked([user], ["follower"]),
        lambda user: Blocked(["follower"], [user]),
        lambda user: Erased([hash_id(user)]),
    ],
    ids=["private", "ignored", "blocking", "blocked", "erased"],
)
def test_a_withdrawn_user_gives_no_votes_and_is_never_suggested(trained, heavy_user, change):
    apply_trust(trained, "follower", heavy_user)
    trained.apply_change(change(heavy_user))
    assert (
        trained.recommend("follower", Query(50, explain=True))["items"]
        == (trained.recommend("stranger", Query(50, explain=True))["items"])
    )
    trained.apply_change(Untrusted(["follower"], [heavy_user]))
    apply_trust(trained, heavy_user, "follower")
    trained.apply_change(change(heavy_user))
    assert heavy_user not in [person["user_id"] for person in trained.suggest_trust("follower", 1000)]


def test_trust_counts_again_when_a_block_is_lifted(trained, heavy_user):
    apply_trust(trained, "follower", heavy_user)
    before = recommend_item_ids(trained, "follower")
    trained.apply_change(Blocked([heavy_user], ["follower"]))
    trained.apply_change(Unblocked([heavy_user], ["follower"]))
    assert recommend_item_ids(trained, "follower") == before


def test_an_ignored_users_likes_do_not_count():
    recommender = create_untrained_recommender(
        [("ana", "good"), ("bo", "good"), *((f"bot{k}", "spam") for k in range(3))]
    )
    assert recommend_item_ids(recommender, "stranger") == ["spam", "good"]
    recommender.apply_change(UsersSet(["bot0", "bot1"], [False] * 2, [True] * 2))
    assert recommend_item_ids(recommender, "stranger") == ["good", "spam"]


def test_an_erased_user_comes_back_as_a_stranger(trained, user, heavy_user):
    trained.apply_change(Erased([hash_id(user)]))
    for name in (user, "newcomer"):
        apply_trust(trained, name, heavy_user)
    assert trained.recommend(user, Query()) == trained.recommend("newcomer", Query())


def test_a_burst_of_likes_trends_and_one_stray_date_does_not_end_it(trained, community):
    now = truncate_snapshot(community, 15_000).ratings.times.max()
    for fan in range(30):
        apply_ratings(trained, f"fan{fan}", "hit", value=5, time=now)
    apply_ratings(trained, "traveller", *community.items.ids[:20], value=5, time=now + 5000 * DAY)
    first = trained.recommend("stranger", Query(explain=True))["items"][0]
    assert (first["item_id"], first["reasons"]) == ("hit", [{"kind": "trending"}])


def test_the_distance_alone_serves_the_exact_top_ten(bundle, community):
    recommender, found = Recommender.from_bundle(bundle, blend=False), []
    network, item_ids = recommender.model.network, recommender.graph.items.ids
    for user in community.users.ids[:100]:
        context = recommender.read_member(user)
        if encoding := compute_encoding(network, context):
            distances = network.compute_item_distances(encoding, np.arange(network.item_count, dtype=np.int32))
            rated = (*context.liked_items, *context.non_liked_items)
            distances[[item for item in rated if item < len(distances)]] = np.inf
            page = recommender.recommend(user, Query())
            assert all(item["score"] == -item["distance"] for item in page["items"])
            found += [item_ids[index] in get_item_ids(page) for index in np.argsort(distances)[:10]]
    assert len(found) > 500 and np.mean(found) >= 0.98


def test_similar_items_mostly_share_a_category(trained, community):
    category = dict(zip(community.items.ids, map(set, community.items.categories), strict=True))
    popular = [community.items.ids[row] for row in np.argsort(-np.bincount(community.ratings.items))[:30]]
    pairs = [(item, other) for item in popular for other in get_item_ids(trained.find_similar_items(item, Query(5)))]
    assert all(item != other for item, other in pairs)
    assert np.mean([bool(category[item] & category[other]) for item, other in pairs]) > 0.6


def test_a_visitor_is_served_as_a_new_user_would_be(trained, community, heavy_user):
    items = recommend_item_ids(trained, "stranger", 3)
    page = trained.recommend_to_visitor([*items, "unknown"], [heavy_user, "unknown"], Query())
    assert page["source"] == "personal" and not set(items) & set(get_item_ids(page))
    assert get_item_ids(page) != recommend_item_ids(trained, "stranger", exclude=items)


def test_an_empty_community_gives_empty_lists():
    recommender = create_untrained_recommender()
    warm_up(recommender)
    assert recommend_item_ids(recommender, "ana") == get_item_ids(recommender.find_similar_items("x", Query())) == []
    assert recommender.suggest_trust("ana", 5) == []


def test_what_a_friend_has_only_seen_does_not_crowd_out_their_votes():
    friends = [f"friend{k}" for k in range(30)]
    likes = [("ana", f"own{k}") for k in range(6)] + [(friend, f"liked by {friend}") for friend in friends]
    recommender = create_untrained_recommender(likes, [("ana", friend) for friend in friends])
    before = recommender.recommend("ana", Query(explain=True))
    for friend in friends:
        apply_ratings(recommender, friend, *(f"seen{k}" for k in range(100)), value=0)
    assert recommender.recommend("ana", Query(explain=True)) == before


def test_an_item_that_only_ignored_users_rated_is_not_in_the_catalogue():
    recommender = create_untrained_recommender([("ana", "good"), ("bot", "spam")])
    recommender.apply_change(UsersSet(["bot"], [False], [True]))
    assert recommend_item_ids(recommender, "stranger") == ["good"]


def test_similar_new_items_do_not_depend_on_the_order_of_arrival():
    items, pages = [f"i{k}" for k in range(200)], []
    for order in (items, items[::-1]):
        recommender = create_untrained_recommender()
        recommender.apply_change(ItemsSet(order, [["one"]] * 200, [False] * 200))
        pages.append(recommender.find_similar_items("i100", Query(explain=True)))
    assert pages[0] == pages[1]
    assert pages[0]["items"][0]["reasons"] == [{"kind": "similar", "item_ids": ["i100"]}]
