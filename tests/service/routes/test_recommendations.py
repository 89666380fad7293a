from tests.faults.deployments import COMMUNITY, USERS, get_served_version
from tests.servers import encode_path_segment
from tests.service.api_utils import ACTIVE_USER_ID, ITEM_IDS, get_item_ids, get_named_user_ids, post_ratings, post_trust

CATEGORY = COMMUNITY.snapshot.items.categories[0][0]
CATEGORY_ITEM_IDS = {
    item for item, names in zip(ITEM_IDS, COMMUNITY.snapshot.items.categories, strict=True) if CATEGORY in names
}


def get_rated_ids(service, user):
    return {
        rating["item_id"] for rating in service.request_json("GET", f"/users/{encode_path_segment(user)}")["ratings"]
    }


def test_an_active_user_gets_a_full_page_of_unrated_items_from_the_model(service):
    page = service.get_page(ACTIVE_USER_ID)
    assert (page["source"], page["stale"]) == ("personal", False)
    assert page["model_version"] == service.deployment.registry.get_active_version() == get_served_version(service)
    assert len(set(get_item_ids(page)) - get_rated_ids(service, ACTIVE_USER_ID)) == 10
    scores = [item["score"] for item in page["items"]]
    assert scores == sorted(scores, reverse=True)
    assert any(item["distance"] is not None for item in page["items"])
    assert all("reasons" not in item for item in page["items"])


def test_the_source_depends_on_a_new_users_data(service, new_ids):
    assert service.get_page(new_ids.ana)["source"] == "popular"
    post_trust(service, new_ids.ana, ACTIVE_USER_ID)
    assert service.get_page(new_ids.ana)["source"] == "trust"
    post_ratings(service, new_ids.ana, ITEM_IDS[0])
    assert service.get_page(new_ids.ana)["source"] == "personal"


def test_a_new_edge_adds_an_item_with_its_reason_and_its_deletion_removes_the_reason(service, new_ids):
    post_ratings(service, new_ids.ben, new_ids.book)
    post_trust(service, new_ids.ana, new_ids.ben)
    page = service.get_page(new_ids.ana, explain=True, limit=1000)
    [entry] = [item for item in page["items"] if item["item_id"] == new_ids.book]
    assert {"kind": "trusted", "user_ids": [new_ids.ben]} in entry["reasons"]
    service.request_json("DELETE", "/trust", truster_id=new_ids.ana, trustee_id=new_ids.ben)
    assert not get_named_user_ids(service.get_page(new_ids.ana, explain=True, limit=1000))


def test_filters_leave_a_full_page(service):
    first = service.get_recommended_ids(ACTIVE_USER_ID)
    others = service.get_recommended_ids(ACTIVE_USER_ID, exclude=first)
    assert len(set(others) - set(first)) == 10
    assert set(
        service.get_recommended_ids(ACTIVE_USER_ID, category=CATEGORY, limit=1000)
    ) == CATEGORY_ITEM_IDS - get_rated_ids(service, ACTIVE_USER_ID)
    assert service.get_recommended_ids(ACTIVE_USER_ID, category="no such category") == []


def test_a_hidden_item_is_in_no_list_until_it_is_unhidden(service, new_ids):
    service.request_json("POST", "/items", {"item_id": new_ids.book, "categories": [new_ids.category]})
    requests = [
        ("GET", f"/users/{new_ids.ana}/recommendations", None),
        ("GET", f"/items/{ITEM_IDS[0]}/similar", None),
        ("POST", "/recommendations", {}),
        ("POST", f"/users/{new_ids.ana}/rank", {"item_ids": [new_ids.book]}),
    ]
    for hidden in (True, False):
        service.request_json("POST", "/items", {"item_id": new_ids.book, "hidden": hidden})
        for request in requests:
            options = {} if request[1].endswith("/rank") else {"category": new_ids.category}
            assert get_item_ids(service.request_json(*request, **options)) == [new_ids.book] * (not hidden)


def test_paging_returns_every_item_once_despite_writes_between_pages(service, new_ids):
    post_ratings(service, new_ids.ana, ITEM_IDS[0])
    returned_ids, page = [], {"next_cursor": ""}
    while page["next_cursor"] is not None:
        page = service.get_page(new_ids.ana, limit=23, cursor=page["next_cursor"])
        returned_ids += get_item_ids(page)
        post_trust(service, new_ids.ana, USERS[len(returned_ids) % len(USERS)])
    assert len(returned_ids) == len(set(returned_ids))
    assert set(returned_ids) >= set(ITEM_IDS[1:])


def test_a_visitor_gets_a_list_and_nothing_is_stored(service):
    head_before = service.deployment.store.read_head()
    page = service.request_json(
        "POST", "/recommendations", {"item_ids": ITEM_IDS[:3], "trustee_ids": [ACTIVE_USER_ID], "limit": 1000}
    )
    assert page["source"] == "personal"
    assert set(ITEM_IDS) - set(get_item_ids(page)) == set(ITEM_IDS[:3])
    assert service.request_json("POST", "/recommendations")["source"] == "popular"
    assert service.deployment.store.read_head() == head_before


def test_a_visitors_options_come_from_the_query_or_the_body(service):
    page = service.request_json("POST", "/recommendations", {"limit": 2, "category": CATEGORY}, limit=5, explain=True)
    assert len(set(get_item_ids(page)) & CATEGORY_ITEM_IDS) == len(page["items"]) == 2
    assert "reasons" in page["items"][0]


def test_ranking_keeps_rated_and_unknown_items_and_orders_the_rest_as_the_feed_does(service, new_ids):
    feed, rated = service.get_recommended_ids(ACTIVE_USER_ID, limit=5), min(get_rated_ids(service, ACTIVE_USER_ID))
    candidate_ids = [new_ids.unknown, rated, *reversed(feed), feed[0]]
    page = service.request_json("POST", f"/users/{ACTIVE_USER_ID}/rank", {"item_ids": candidate_ids}, explain=True)
    assert sorted(get_item_ids(page)) == sorted(set(candidate_ids))
    assert [item for item in get_item_ids(page) if item in feed] == feed
    assert all("reasons" in item for item in page["items"])


def test_similar_items_work_for_an_item_newer_than_the_model(service, new_ids):
    for user_id in (new_ids.ana, new_ids.ben, new_ids.cy):
        post_ratings(service, user_id, new_ids.book, new_ids.sequel)
    similar = get_item_ids(service.request_json("GET", f"/items/{new_ids.book}/similar", limit=3))
    assert (similar[0], len(similar)) == (new_ids.sequel, 3)
    assert new_ids.book not in similar


def test_trust_suggestions_omit_the_user_the_trusted_and_the_excluded(service, new_ids):
    post_trust(service, new_ids.ana, ACTIVE_USER_ID)

    def get_suggested_ids(**query):
        return [
            user["user_id"]
            for user in service.request_json("GET", f"/users/{new_ids.ana}/trust-suggestions", **query)["users"]
        ]

    first, second, *_ = get_suggested_ids()
    post_trust(service, new_ids.ana, first)
    remaining_ids = get_suggested_ids(limit=1000, exclude=second)
    assert len(remaining_ids) > 10
    assert not {new_ids.ana, ACTIVE_USER_ID, first, second} & set(remaining_ids)
