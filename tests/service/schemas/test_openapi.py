"""The OpenAPI document, and the service's conformance to it."""

import re
import subprocess
import sys

from tests.servers import Client, run_server
from tests.service.api_utils import assert_problem

OPERATION_IDS = """
    get_recommendations recommend_to_visitor rank_items get_similar_items get_trust_suggestions
    put_ratings put_trust put_blocks put_items put_users delete_rating delete_trust delete_block erase_user get_user
    get_liveness get_readiness get_metrics
""".split()  # noqa: SIM905
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


def get_operations(service):
    paths = service.get("/openapi.json").json()["paths"]
    return {entry["operationId"]: (method, path, entry) for path in paths for method, entry in paths[path].items()}


def test_operation_ids_are_stable(service):
    assert sorted(get_operations(service)) == sorted(OPERATION_IDS)


def test_every_body_has_examples_that_the_service_accepts(service):
    for method, path, entry in get_operations(service).values():
        if "requestBody" in entry:
            for example in entry["requestBody"]["content"]["application/json"]["schema"]["examples"]:
                service.request_json(method, path.format(user_id="ana"), example)


def test_every_data_and_recommendation_operation_rejects_an_unknown_query_option(service):
    head_before = service.deployment.store.read_head()
    for method, path, entry in get_operations(service).values():
        if entry["tags"] != ["operations"]:
            body = (
                entry["requestBody"]["content"]["application/json"]["schema"]["examples"][0]
                if method == "post"
                else None
            )
            query = {
                option["name"]: "ana"
                for option in entry.get("parameters", ())
                if option["in"] == "query" and option["required"]
            }
            response = service.request(
                method, path.format(user_id="ana", item_id="i"), json=body, params=query | {"unknown": 1}
            )
            assert assert_problem(response, 422)["detail"].startswith("unknown: Unknown query option")
    assert service.deployment.store.read_head() == head_before


def test_no_body_field_has_a_default_for_a_generated_client_to_send(service):
    """It would send `"category": "[]"`, which matches no item, and `"limit": 10`, which overrides the query."""
    schemas = service.get("/openapi.json").json()["components"]["schemas"]
    assert "category" in schemas["Visitor"]["properties"]
    for schema in schemas.values():
        assert [name for name, field in schema["properties"].items() if "default" in field] == []


def test_the_docs_page_needs_no_key_and_no_internet(service):
    with Client(service.url, None) as client:
        page = client.get("/docs").text
        links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
        assert "://" not in page
        assert len(links) == 4
        assert all(client.get(link).status_code == 200 for link in links)


def test_schemathesis_finds_no_server_error_and_no_response_outside_the_schema(deployment, tmp_path):
    with run_server(deployment.settings) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        options = ["--header", f"Authorization: Bearer {server.key}", "--checks", CHECKS, "--seed", "0"]
        options += ["--max-examples", "10", "--phases", "examples,fuzzing", "--suppress-health-check", "all"]
        result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-6000:] + result.stderr
        assert f"Tested: {len(OPERATION_IDS)}" in result.stdout
        assert "Traceback" not in server.read_log()
