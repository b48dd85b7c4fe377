import pytest

from idr_platform.operations.run import run_pipeline
from idr_platform.settings import load_projects
from idr_platform.store.journal.decisions import read_decisions
from idr_platform.store.token_file import Role
from idr_platform.web.explorer import sessions
from idr_platform.web.explorer.routes import AUTHENTICATED_ROUTERS
from idr_platform_tests.server_harness import TOKEN, build_bearer_header, open_client
from idr_platform_tests.web.explorer.sample_project import (
    SAME_ORIGIN,
    create_sample_project,
    get_page_text,
    submit_form,
)

ROUTES = [
    (method, route.path.replace("{profile_id:path}", "p").replace("{number}", "1"))
    for router in AUTHENTICATED_ROUTERS
    for route in router.routes
    for method in route.methods
]
POST_PATHS = [path for method, path in ROUTES if method == "POST"]


@pytest.fixture
def client(directory, monkeypatch):
    client = open_client(directory, monkeypatch)
    del client.headers["Authorization"]
    return client


def sign_in(client, token, target="/"):
    return client.post("/sign-in", data={"token": token, "next": target}, headers=SAME_ORIGIN)


def test_pages_require_token(client):
    for method, path in ROUTES:
        assert client.request(method, path, headers=SAME_ORIGIN).url.path == "/sign-in", path
    assert "unknown" in get_page_text(sign_in(client, "wrong"), 401)


def test_sign_in_redirects_only_to_local_paths(client):
    response = submit_form(client, client.get("/search?q=meg%40brook.net"), "/sign-in", token=TOKEN)
    assert "Margaret" in get_page_text(response)
    cookie = response.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie and TOKEN not in cookie
    for target in (
        "//elsewhere.example",
        "/\\elsewhere.example",
        "/\t/elsewhere.example",
        "https://elsewhere.example",
    ):
        assert sign_in(client, TOKEN, target).history[0].headers["location"] == "/"


def test_session_ends_on_revocation_sign_out_and_expiry(client, monkeypatch):
    tokens = client.app.state.site.tokens
    assert sign_in(client, tokens.create_token("mira", Role.READ)).url.path == "/"
    tokens.revoke_token("mira")
    assert client.get("/").url.path == "/sign-in"

    sign_in(client, TOKEN)
    assert client.get("/v1/profiles/crm/1").status_code == 401
    cookies = dict(client.cookies)
    client.post("/sign-out", headers=SAME_ORIGIN)
    client.cookies.update(cookies)
    assert client.get("/").url.path == "/sign-in"

    client.cookies.clear()
    monkeypatch.setattr(sessions, "SESSION_TTL_SECONDS", -1)
    client.app.state.sessions = sessions.SessionStore()
    assert sign_in(client, TOKEN).url.path == "/sign-in"


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "null"},
        {"Origin": "http://testserver:81"},
        SAME_ORIGIN | {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_forms_reject_cross_origin_posts(client, headers):
    sign_in(client, TOKEN)
    for path in [*POST_PATHS, "/sign-in", "/sign-out"]:
        assert "another site" in get_page_text(client.post(path, headers=headers), 403), path


def test_roles_restrict_controls_and_actions(client, directory):
    tokens, profile = client.app.state.site.tokens, f"/profiles/{directory.read_keyring()['crm/1']}"
    sign_in(client, tokens.create_token("mira", Role.READ))
    assert not any(
        word in get_page_text(client.get(profile)) for word in ("Split off", "Retract", "Erase", "Download")
    )
    for path in POST_PATHS:
        assert "needs the role" in get_page_text(client.post(path, headers=SAME_ORIGIN), 403), path

    sign_in(client, tokens.create_token("noor", Role.DECIDE))
    for path in ("/erase", "/approve"):
        assert "admin" in get_page_text(client.post(path, headers=SAME_ORIGIN), 403)
    submit_form(client, client.get("/decide?kind=retract&ref=crm/4"), "/decide")
    assert [decision.author for decision in read_decisions(directory.project.directory)] == ["noor"]


def test_pages_isolate_brands(tmp_path, monkeypatch):
    directory = create_sample_project(tmp_path, run=False, brands={"north": {}, "south": {}})
    run_pipeline(load_projects(directory.config)["north"])
    client = open_client(directory, monkeypatch)
    assert 'href="/search?q=silva&amp;brand=south"' in client.get("/search?q=silva").text
    assert "north south Sign out" in get_page_text(client.get("/"))
    assert "Ana Silva" in get_page_text(client.get("/search?q=silva&brand=north"))
    assert "No profiles yet" in get_page_text(client.get("/search?q=silva&brand=south"))

    submit_form(client, client.get("/decide?kind=retract&ref=crm/4&brand=north"), "/decide")
    counts = {
        name: len(read_decisions(project.directory))
        for name, project in load_projects(directory.config).items()
    }
    assert counts == {"north": 1, "south": 0}
    south_headers = build_bearer_header(
        client.app.state.site.tokens.create_token("sol", Role.ADMIN, ["south"])
    )
    assert "not for that brand" in get_page_text(
        client.get("/search?q=silva&brand=north", headers=south_headers), 403
    )
