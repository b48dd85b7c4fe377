"""Runs the Python code blocks of the README and of every page in docs/."""

import re
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

from idr_platform.store.journal.received import list_received_months
from idr_platform_tests.orchestration.test_daemon import wait_until
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import start_server

ROOT = Path(__file__).parents[2]
SNIPPETS_BY_PAGE = {
    path.name: snippets
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (snippets := re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.S))
}
FILES = {
    "crm.csv": """id,name,email,phone
1,Ben Okafor,office@oakes.org,
2,B Okafor,office@oakes.org,
1042,Ana Ruiz,ana@example.com,(415) 555-2671
""",
    "orders.csv": "order_id,email,total\nA1,ana@example.com,42.5\n",
}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A resolved project in the working directory, with the records that the snippets refer to."""
    monkeypatch.chdir(tmp_path)
    shop = ProjectDirectory(tmp_path, FILES)
    shop.run_pipeline()
    return shop


def run_snippets(page, server_url=""):
    """Run the snippets of `page` in order, and return their shared namespace."""
    namespace = {name.removesuffix(".csv"): pl.read_csv(name) for name in FILES}
    for snippet in SNIPPETS_BY_PAGE[page]:
        exec(compile(snippet.replace("http://127.0.0.1:8000", server_url), page, "exec"), namespace)
    return namespace


def test_every_page_with_snippets_has_a_test():
    assert set(SNIPPETS_BY_PAGE) == {"README.md", "api.md", "decisions.md", "operating.md", "python.md"}


def test_readme_snippet_resolves_frames(shop):
    assert run_snippets("README.md")["golden_record"].height == 2


def test_python_page_snippets_resolve_frames_into_a_kept_store(shop):
    assert run_snippets("python.md")["resolved"].golden_record.height == 2
    assert (shop.path / "customers/idr.yaml").is_file()


def test_api_page_snippets_send_an_event_and_look_up_profiles(shop):
    with start_server(shop.path, {"IDR_WRITE_KEY": "shop-key"}) as (_, url):
        profiles = run_snippets("api.md", url)["profiles"]
        # The Segment client sends from a background thread.
        wait_until(lambda: list_received_months(shop.project.directory))
    shop.run_pipeline()

    [profile] = profiles.look_up("phone:(415) 555-2671")["profiles"]
    assert profile["profile_id"] == shop.read_keyring()["crm/1042"]
    assert any(record_key.startswith("collector/") for record_key in shop.read_keyring())


def test_decisions_page_snippet_splits_a_profile(shop):
    assert ["crm/1", "crm/2"] in shop.read_profiles()

    run_snippets("decisions.md")
    shop.run_pipeline()

    assert ["crm/1"] in shop.read_profiles()


def test_operating_page_snippet_builds_valid_definitions(shop):
    definitions = run_snippets("operating.md")["defs"]

    dg.Definitions.validate_loadable(definitions)
    assert dg.AssetKey("customer_list") in definitions.resolve_all_asset_keys()
