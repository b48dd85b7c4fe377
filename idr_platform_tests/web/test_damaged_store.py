"""The server's responses when store files are missing or damaged."""

import base64
import hmac
import shutil

import pytest

from idr_platform.store.paths import StorePaths
from idr_platform.store.tables import Table
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import build_bearer_header, open_client, send_batch
from idr_platform_tests.web.explorer.sample_project import create_sample_project, get_page_text

EVENT = {"type": "identify", "userId": "u1"}
WEBHOOK_SETTINGS = {
    "sources": {"calls": {"kind": "event", "key": "id", "columns": {"email": "email"}}},
    "server": {"webhooks": {"calls": {"signature": "callrail", "secret_env": "CALLS_SECRET"}}},
}
with_damage = pytest.mark.parametrize(
    "content", [None, b"", b"{}" * 100], ids=["deleted", "empty", "corrupt"]
)


def damage_file(path, content):
    if content is None:
        path.unlink()
    else:
        path.write_bytes(content)


def send_webhook(client):
    body = b'{"id": "c1", "email": "ana@example.com"}'
    signature = base64.b64encode(hmac.digest(b"secret", body, "sha1")).decode()
    return client.post("/v1/webhooks/calls", content=body, headers={"Signature": signature})


@with_damage
def test_collector_returns_503_and_leaves_damaged_journal_unchanged(tmp_path, monkeypatch, caplog, content):
    directory = create_sample_project(tmp_path)
    client, path = open_client(directory, monkeypatch), StorePaths(directory.project.directory).journal
    damage_file(path, content)

    response = send_batch(client, EVENT)

    assert response.status_code == 503
    assert (path.read_bytes() if path.exists() else None) == content
    # Write keys are public, so the path is logged and not returned.
    assert str(path) in caplog.text and str(tmp_path) not in response.text


@pytest.mark.parametrize("is_directory_deleted", [False, True])
def test_intake_returns_503_after_unpublished_store_is_deleted(tmp_path, monkeypatch, is_directory_deleted):
    directory = ProjectDirectory(tmp_path, {}, WEBHOOK_SETTINGS)
    client = open_client(directory, monkeypatch, CALLS_SECRET="secret")
    paths = StorePaths(directory.project.directory)
    assert send_batch(client, EVENT).is_success and send_webhook(client).is_success
    if is_directory_deleted:
        shutil.rmtree(paths.directory)
    else:
        paths.journal.unlink()

    assert (send_batch(client, EVENT).status_code, send_webhook(client).status_code) == (503, 503)
    # Neither a settings reload nor a read may re-create the journal.
    directory.write_files({"idr.yaml": directory.config.read_text() + "# reloaded\n"})
    assert [client.get(path).status_code for path in ("/decisions", "/v1/registry/entities")] == [503, 503]
    assert (send_batch(client, EVENT).status_code, send_webhook(client).status_code) == (503, 503)
    assert not paths.journal.exists()


@with_damage
@pytest.mark.parametrize("file_kind", ["manifest", "table"])
def test_lookups_and_pages_return_503_naming_damaged_file(tmp_path, monkeypatch, file_kind, content):
    directory = create_sample_project(tmp_path, run=False)
    snapshot, client = directory.run_pipeline(), open_client(directory, monkeypatch)
    path = {
        "manifest": StorePaths(snapshot.directory).manifest,
        "table": snapshot.list_files(Table.RECORDS)[0],
    }
    damage_file(path[file_kind], content)

    response = client.get("/v1/profiles/crm/1")
    assert response.status_code == 503 and path[file_kind].name in response.json()["message"]
    for url in ("/search?q=crm/1", "/why?ref=crm/1&other=crm/2"):
        text = get_page_text(client.get(url), 503)
        assert path[file_kind].name in text and "idr restore" in text


def test_error_page_returns_503_when_journal_is_missing(tmp_path, monkeypatch):
    directory = create_sample_project(tmp_path)
    client = open_client(directory, monkeypatch)
    StorePaths(directory.project.directory).journal.unlink()
    for url in ("/", "/decisions", "/destinations"):
        assert "journal.sqlite is missing" in get_page_text(client.get(url), 503)


def test_damaged_token_file_is_reported_without_traceback(tmp_path, monkeypatch):
    directory = ProjectDirectory(tmp_path, {}, {})
    client = open_client(directory, monkeypatch)
    token = directory.run_cli("token", "create", "mira").stdout.strip()
    StorePaths(directory.project.directory).tokens.write_text('{"digest": {}}')

    assert client.get("/v1/registry/entities", headers=build_bearer_header(token)).status_code == 503
    assert "tokens.json is damaged" in directory.run_cli("token", "list", code=1).stderr
