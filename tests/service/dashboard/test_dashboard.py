from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from kithrec.service.dashboard import routes
from kithrec.settings import Settings
from kithrec.store.store import Store
from tests.servers import run_server
from tests.service.dashboard.sample_data import (
    FAILURE_CAUSE,
    ITEM_IDS,
    RATER_ID,
    READ_KEY,
    TRUSTEE_ID,
    TRUSTER_ID,
    create_title,
)


def submit_key(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Open").click()


def open_dashboard(page, server, **view):
    page.goto(f"{server.url}/#{urlencode(view)}")
    submit_key(page, server.key)


def read_titles(deployment, item_ids):
    with Store.open(deployment.settings) as store:
        title_by_id = store.read_titles(item_ids)
    return [title_by_id[item] for item in item_ids]


def test_the_page_prompts_for_the_key_and_keeps_it_in_the_tab_until_it_is_cleared(page, deployment):
    page.goto(deployment.url)
    submit_key(page, "wrong")
    expect(page.locator("#refusal")).to_contain_text("not this service's key")
    submit_key(page, READ_KEY)
    expect(page.locator("#refusal")).to_contain_text("Use the full key")
    expect(page.locator("#panels")).to_be_hidden()
    submit_key(page, deployment.key)
    expect(page.locator("#counts")).to_contain_text("3,006")
    page.reload()
    expect(page.locator("#counts")).to_contain_text("3,006")
    assert deployment.key not in page.url
    page.get_by_role("button", name="Forget the key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert "3,006" not in page.content()


def test_the_model_is_shown_with_its_curves_its_baselines_and_its_training_history(page, deployment):
    manifest = deployment.request_json("GET", "/dashboard/api/models")["manifest"]
    open_dashboard(page, deployment)
    expect(page.locator("#serving")).to_contain_text(deployment.get_page("anyone")["model_version"])
    scores = sorted(manifest["quality"].values(), reverse=True)
    assert len(scores) >= 4
    expect(page.locator("#quality li b")).to_have_text([f"{score:.3f}" for score in scores])
    expect(page.locator("#curves svg")).to_have_count(2)
    expect(page.locator("#growth svg")).to_have_count(2)
    assert not any("NaN" in (path.get_attribute("d") or "") for path in page.locator("svg path").all())
    expect(page.locator("#history .badge")).to_have_text(["failed", "serving", "rejected"])
    expect(page.locator("#warnings")).to_contain_text(FAILURE_CAUSE)
    expect(page.locator("#next-run")).to_contain_text("in 9 hours")
    expect(page.locator("#list li")).to_have_count(10)


@pytest.mark.parametrize("report_version", ["20200101T000000Z", None])
def test_a_warm_model_shows_an_earlier_models_figures_only_under_that_models_version(page, deployment, report_version):
    models = deployment.request_json("GET", "/dashboard/api/models")
    manifest = models["manifest"]
    manifest["gate_result"] |= {"request_count": 250, "candidate_ndcg": 0.123, "active_ndcg": 0.119}
    report = {"version": report_version, "quality": manifest["quality"]}
    manifest |= {"is_warm_start": True, "quality": {}, "inherited_report": report}
    page.route("**/dashboard/api/models*", lambda route: route.fulfill(json=models))
    open_dashboard(page, deployment)
    expect(page.locator("#quality")).to_contain_text("NDCG@10 0.123 on 250 requests for new likes, against 0.119")
    expect(page.locator("#quality code")).to_have_text([report_version] if report_version else [])
    expect(page.locator("#quality li")).to_have_count(len(report["quality"]) if report_version else 0)


def test_the_explorer_shows_the_list_that_the_api_gives_and_markup_stays_text(page, deployment):
    open_dashboard(page, deployment)
    page.get_by_label("User id").fill(TRUSTER_ID)
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#person strong")).to_have_text(TRUSTER_ID)
    expect(page.locator("#list li b")).to_have_text(read_titles(deployment, deployment.get_recommended_ids(TRUSTER_ID)))
    expect(page.locator("#list li", has_text=create_title(ITEM_IDS[2]))).to_contain_text(f"Liked by {TRUSTEE_ID}")
    page.locator("#trusts").get_by_role("link", name=TRUSTEE_ID).click()
    expect(page.locator("#person strong")).to_have_text(TRUSTEE_ID)
    expect(page.locator("#ratings bdi")).to_have_text([create_title(item) for item in reversed(ITEM_IDS)])
    expect(page.locator("main :is(img, script, u, [onload])")).to_have_count(0)
    page.go_back()
    expect(page.locator("#person strong")).to_have_text(TRUSTER_ID)


def test_likes_dislikes_and_views_are_distinguished(page, deployment):
    open_dashboard(page, deployment, user=RATER_ID)
    expect(page.locator("#ratings .badge")).to_have_text(["like", "seen", "1"])
    expect(page.locator("#ratings .badge.bad")).to_have_text(["1"])


def test_a_preview_stores_nothing_and_predicts_the_effect_of_the_edge(page, deployment):
    before = deployment.get_recommended_ids("newcomer")
    open_dashboard(page, deployment, user="newcomer")
    expect(page.locator("#person")).to_contain_text("No ratings or trust edges")
    page.get_by_label("Someone to trust").fill(TRUSTEE_ID)
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#effect")).to_contain_text(f"If they trusted {TRUSTEE_ID}")
    previewed = page.locator("#list li b").all_text_contents()
    marked_new = page.locator("#list .badge", has_text="new").count()
    assert deployment.get_recommended_ids("newcomer") == before

    deployment.request_json("POST", "/trust", {"truster_id": "newcomer", "trustee_id": TRUSTEE_ID})
    after = deployment.get_recommended_ids("newcomer")
    deployment.request_json("DELETE", "/trust", truster_id="newcomer", trustee_id=TRUSTEE_ID)
    assert previewed == read_titles(deployment, after)
    assert marked_new == len(set(after) - set(before)) > 0
    page.get_by_role("link", name="End the preview").click()
    expect(page.locator("#list li b")).to_have_text(read_titles(deployment, before))


@pytest.mark.parametrize("width", [320, 800, 1280])
def test_long_names_never_make_the_page_wider_than_the_screen(page, deployment, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_dashboard(page, deployment, user=TRUSTER_ID, trusting=TRUSTEE_ID)
    expect(page.locator("#effect")).to_contain_text("They already trust")
    expect(page.locator("#growth svg")).to_have_count(2)
    assert page.locator("html").evaluate("root => root.scrollWidth") == width


def test_an_empty_service_shows_instructions_refreshes_itself_and_reports_a_disconnection(page, tmp_path):
    page.clock.install()
    with run_server(Settings(home=tmp_path)) as server:
        open_dashboard(page, server)
        expect(page.locator("#person")).to_contain_text("kithrec import")
        expect(page.locator("#quality")).to_contain_text("kithrec train")
        expect(page.locator("#next-run")).to_contain_text("kithrec schedule")
        expect(page.locator("#growth")).to_contain_text("No ratings yet")
        server.request_json("POST", "/ratings", {"user_id": "ana", "item_id": "untitled"})
        page.clock.fast_forward("00:20")
        expect(page.locator("#ratings")).to_contain_text("untitled")
        expect(page.locator("#list")).to_contain_text("No item is left")
    page.clock.fast_forward("00:20")
    expect(page.locator("#problems")).to_have_text("The service does not answer.")


@pytest.mark.parametrize("path", [route.path for route in routes.router.routes])
def test_data_needs_the_full_key(deployment, path):
    query = {"user_id": TRUSTER_ID} if path.endswith("/user") else {}
    statuses = [
        deployment.get(path, params=query, headers={"Authorization": f"Bearer {key}"}).status_code
        for key in ("wrong", READ_KEY, deployment.key)
    ]
    assert statuses == [401, 403, 200]


def test_pages_need_no_key_and_allow_only_their_own_scripts(deployment):
    for path, kind in {"/": "text/html", "/dashboard/static/main.js": "text/javascript"}.items():
        response = deployment.get(path, headers={"Authorization": ""})
        assert response.headers["content-type"].startswith(kind)
        assert "default-src 'none'; script-src 'self';" in response.headers["content-security-policy"]


@pytest.mark.parametrize("name", ["missing.js", "..%2Froutes.py", "%2E%2E"])
def test_only_the_dashboards_own_files_are_served(deployment, name):
    assert deployment.get(f"/dashboard/static/{name}").status_code == 404


@pytest.mark.parametrize("query", ["users?prefix=%00", "users?prefix=" + "x" * 257, "user?user_id=", "user"])
def test_invalid_input_is_rejected(deployment, query):
    assert deployment.get(f"/dashboard/api/{query}").status_code == 422


def test_users_are_found_by_id_prefix(deployment):
    assert deployment.request_json("GET", "/dashboard/api/users", prefix=TRUSTER_ID[:4]) == [TRUSTER_ID]


def test_the_docs_page_erases_the_user_whose_id_is_entered_as_its_description_shows(page, deployment):
    deployment.request_json("POST", "/users", {"user_id": "team/ana"})
    page.goto(f"{deployment.url}/docs")
    page.locator("#operations-data-erase_user .opblock-summary-control").click()
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.get_by_label("auth-bearer-value").fill(deployment.key)
    page.get_by_label("Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    parameter = page.locator("tr[data-param-name=user_id]")
    expect(parameter).not_to_contain_text("encoded")
    parameter.get_by_role("textbox").fill(parameter.locator("code").inner_text())
    with page.expect_response(lambda response: response.request.method == "DELETE") as erasure:
        page.get_by_role("button", name="Execute").click()
    assert erasure.value.status == 204
    assert deployment.request_json("GET", "/users/team%2Fana")["erased"]
