import re
from collections import Counter

import polars as pl
import pytest

from idr_platform.cli.main import COMMANDS
from idr_platform.core.schemas.validation import find_violations
from idr_platform.demo.retailer import write_retailer
from idr_platform.settings import Settings
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.sql import get_view_definitions
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.reference.markdown import make_anchor
from idr_platform_tests.reference.pages import PAGES, ROOT
from idr_platform_tests.reference.settings_page import list_sections, list_settings
from idr_platform_tests.reference.tables_page import find_contracts

DOCUMENTS = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md")])


def read_prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.M | re.S)


def test_every_setting_has_description():
    assert not [
        f"{heading}.{name}"
        for heading, model in list_sections(Settings, "")
        for name, field in list_settings(model)
        if not field.description
    ]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_generated_page_is_up_to_date(path):
    assert path.read_text(encoding="utf-8") == PAGES[path](), "Run `python -m idr_platform_tests.reference`."


@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_relative_links_resolve(path):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", read_prose(path)):
        name, _, fragment = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (
            fragment and fragment not in map(make_anchor, re.findall(r"^#+ (.*)", read_prose(target), re.M))
        ):
            broken.append(link)
    assert not broken


def test_docs_list_every_page_and_command():
    readme, guide = read_prose(ROOT / "README.md"), read_prose(ROOT / "docs/getting-started.md")
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]
    assert not [name for name in COMMANDS if f"`{name}`" not in guide]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Return a project whose store has rows in every table."""
    path = tmp_path_factory.mktemp("shop")
    write_retailer(path, people=300)
    text = (
        (path / "idr.yaml")
        .read_text()
        .replace("key: Contact ID", "key: Contact ID\n    adopt_ids: Contact ID")
    )
    lookups = "registry: {sources: {leads: [{by: domain, columns: site}]}}\n"
    leads = "sources:\n  leads: {path: leads.csv, key: id, columns: {email: email}}\n"
    files = {
        "leads.csv": "id,email,site\n1,al@mill.org,nowhere.org\n",
        "firms.csv": "name,domain\nMill,mill.org\n",
    }
    shop = ProjectDirectory(path, files, {}).write_files(
        {"idr.yaml": text.replace("sources:\n", leads) + lookups}
    )
    shop.run_cli("registry", "import", str(path / "firms.csv"))
    shop.run_pipeline("matching.threshold=0.999999")
    shop.run_cli("merge", "crm/C1001", "crm/C1100", "--yes")
    shop.run_pipeline("matching.threshold=0.999999")
    shop.run_cli("sync")
    return shop


def test_snapshot_refusal_counts_match_refusals_table(shop):
    refusals = shop.read_table("refusals")
    assert refusals["type"].has_nulls()  # refused probabilistic matches have no type
    assert read_current_snapshot(shop.project.directory).state.counts.refusals == Counter(refusals["reason"])


@pytest.mark.parametrize("name", sorted(get_view_definitions()))
def test_view_matches_its_contract(shop, name):
    contract, rows = find_contracts()[name], shop.read_table(name)
    columns = contract.to_schema().columns
    required_columns = [
        heading for heading, column in columns.items() if column.required and not column.regex
    ]
    assert rows.columns[: len(required_columns)] == required_columns
    # SQL shows a categorical column as text.
    categorical_columns = [
        heading for heading, column in columns.items() if column.dtype.type == pl.Categorical
    ]
    assert find_violations(contract, rows.cast(dict.fromkeys(categorical_columns, pl.Categorical))) == []
    assert rows.height
