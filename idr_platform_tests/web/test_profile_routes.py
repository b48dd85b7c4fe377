import re

import pytest

from idr_platform.web import throttle
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import WRITE_KEY, build_bearer_header, open_client

CRM = """id,first,last,email,phone,updated
1,Ana,Silva,ana+shop@example.com,(415) 555-2671,2024-01-01
2/b,Bo,Lund,family@example.com,,2024-01-02
3,Cy,Lund,family@example.com,,2024-01-03
"""
COLUMNS = {"first_name": "first", "last_name": "last", "email": "email", "phone": "phone", "time": "updated"}
SETTINGS = {
    "sources": {"crm": {"path": "crm.csv", "key": "id", "columns": COLUMNS}},
    "matching": {"enabled": False},
}
SEGMENT_PREFIX = "/v1/spaces/spa_1/collections/users/profiles"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("shop"), {"crm.csv": CRM}, SETTINGS)
    directory.run_pipeline()
    return directory


@pytest.fixture
def client(directory, monkeypatch):
    return open_client(directory, monkeypatch)


def test_lookup_normalises_ref_and_lists_every_profile(directory, client):
    ids = directory.read_keyring()
    for ref in ("email:Ana+shop@Example.com", "phone:415.555.2671", "%2B14155552671", "crm/1", ids["crm/1"]):
        assert client.get(f"/v1/profiles/{ref}").json()["profile_ids"] == [ids["crm/1"]], ref
    refs = ["email:family@example.com", "crm/2/b", "email:nobody@example.org", ""]
    family, bo, *unknown = client.post("/v1/profiles/batch", json={"refs": refs}).json()["results"]
    assert family["profile_ids"] == [ids["crm/2/b"], ids["crm/3"]]
    assert bo["profiles"][0]["golden_record"]["first_name"] == "Bo"
    assert unknown == [None, None]
    assert client.post("/v1/profiles/batch", json={"refs": ["x"] * 1001}).status_code == 422
    assert (
        client.post(
            "/v1/profiles/batch",
            content=r'{"refs": ["\ud83d"]}',
            headers={"Content-Type": "application/json"},
        ).status_code
        == 422
    )


def test_api_parses_json_regardless_of_content_type(client):
    def post_batch(body):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return client.post("/v1/profiles/batch", content=body, headers=form).json()

    assert post_batch('{"refs": ["crm/1"]}')["results"][0]["kind"] == "record"
    assert post_batch('{"refs": [')["message"] == "The body is not valid JSON."


def test_segment_routes_return_segment_format(client):
    ana = f"{SEGMENT_PREFIX}/email:ana%2Bshop%40example.com"
    first = client.get(f"{ana}/traits?limit=2", auth=("test-token", "")).json()
    assert first["traits"] == {"first_name": "Ana", "last_name": "Silva"} and first["cursor"]["has_more"]
    assert client.get(first["cursor"]["url"]).json() == {
        "traits": {"email": "ana+shop@example.com", "phone": "+14155552671"},
        "cursor": {"url": "", "has_more": False, "next": ""},
    }
    assert client.get(f"{ana}/traits?include=last_name&verbose=true").json()["traits"] == {
        "last_name": {"value": "Silva", "source_id": "crm", "updated_at": "2024-01-01T00:00:00Z"}
    }
    ids = client.get(f"{ana}/external_ids").json()["data"]
    assert [(each["type"], each["id"], each["source_id"]) for each in ids] == [
        ("email", "ana+shop@example.com", "crm"),
        ("phone", "+14155552671", "crm"),
    ]
    unknown = client.get(f"{SEGMENT_PREFIX}/user_id:7/traits")
    assert (unknown.status_code, unknown.json()["error"]["code"]) == (404, "not_found")
    assert client.get(f"{SEGMENT_PREFIX}/email:family@example.com/traits").status_code == 409


def test_api_routes_require_token(client, monkeypatch):
    monkeypatch.setattr(throttle, "MAX_FAILURE_COUNT", 1_000)
    paths = client.get("/openapi.json").json()["paths"]
    statuses = [
        client.request(
            method, re.sub(r"\{.*?\}", "x", path), headers=build_bearer_header(WRITE_KEY)
        ).status_code
        for path, methods in paths.items()
        for method, route in methods.items()
        if path.startswith("/v1") and route["tags"][0] not in ("collector", "webhooks")
    ]
    assert len(statuses) > 15 and set(statuses) == {401}


def test_openapi_schema_matches_errors_and_has_valid_examples(tmp_path, monkeypatch):
    directory = ProjectDirectory(tmp_path, {}, {})
    client = open_client(directory, monkeypatch)
    document = client.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    assert "HTTPValidationError" not in schemas
    assert set(schemas["ErrorResponse"]["properties"]) == set(client.get("/v1/profiles/x").json())
    for path, methods in document["paths"].items():
        if methods.get("post", {}).get("tags") == ["collector"]:
            example = methods["post"]["requestBody"]["content"]["application/json"]["example"]
            assert client.post(path, json=example | {"writeKey": WRITE_KEY}).is_success
    directory.run_pipeline()
    assert list(map(len, directory.read_profiles())) == [7]


def test_tokens_are_scoped_and_revocable(tmp_path, monkeypatch):
    directory = ProjectDirectory(tmp_path, {}, {"brands": {"north": {}, "south": {}}})
    client = open_client(directory, monkeypatch)

    def create_token_header(name, role):
        return build_bearer_header(
            directory.run_cli("token", "create", name, "--role", role, "--brand", "north").stdout.strip()
        )

    def register_entity(token, query=""):
        return client.post(f"/v1/registry/entities{query}", json={"name": "Acme"}, headers=token).status_code

    reader, decider, admin = (
        create_token_header("bi", "read"),
        create_token_header("mira", "decide"),
        create_token_header("ops", "admin"),
    )
    assert [
        register_entity(reader),
        register_entity(decider, "?brand=south"),
        register_entity(build_bearer_header()),
    ] == [
        403,
        403,
        400,
    ]
    assert register_entity(decider) == 200
    assert client.get("/v1/registry/entities?brand=south").json() == []
    assert (
        client.get("/v1/spaces/south/collections/users/profiles/a:b/traits", headers=reader).status_code
        == 403
    )
    assert reader["Authorization"][7:] not in (tmp_path / ".idr/prod/tokens.json").read_text()

    assert client.post("/v1/tokens", json={"name": "x"}, headers=decider).status_code == 403
    assert (
        client.post("/v1/tokens", json={"name": "x", "brands": ["south"]}, headers=admin).status_code == 403
    )
    assert client.post("/v1/tokens", json={"name": "everywhere"}).status_code == 201
    assert client.delete("/v1/tokens/everywhere", headers=admin).status_code == 404
    assert client.delete("/v1/tokens/bi", headers=admin).status_code == 204
    directory.run_cli("token", "revoke", "mira")
    assert [register_entity(reader), register_entity(decider)] == [401, 401]
    assert re.findall(r"^\w+", directory.run_cli("token", "list").stdout, re.M) == [
        "name",
        "everywhere",
        "ops",
    ]


def test_lookup_redirects_merged_id_and_omits_erased_subject(tmp_path, monkeypatch):
    directory = ProjectDirectory(tmp_path, {"crm.csv": CRM}, SETTINGS)
    client = open_client(directory, monkeypatch)
    assert "idr run" in client.get("/v1/profiles/crm/1").json()["message"]
    directory.run_pipeline()
    ids = directory.read_keyring()
    directory.run_cli("merge", "crm/2/b", "crm/3")
    directory.run_pipeline()
    assert client.get(f"/v1/profiles/{ids['crm/3']}").json()["profile_ids"] == [ids["crm/2/b"]]

    monkeypatch.setattr("idr_platform.queries.lookups.MAX_BLOCKING_INDEX_RECORDS", 0)
    directory.run_cli("erase", "crm/1")
    assert client.get("/v1/profiles/phone:4155552671").status_code == 404
