"""Consent fails closed, both for inferred settings and for settings that omit a column."""

import json
from types import SimpleNamespace

import pytest
import yaml

from idr_platform.cli import init
from idr_platform.sync.run import run_sync
from idr_platform_tests.projects import ProjectDirectory

ANA, BEN, CAL = "ana@moss.org", "ben@moss.org", "cal@moss.org"
SHOP = f"id,email,accepts_marketing,updated_at\n1,{ANA},yes,2026-01-01\n2,{BEN},yes,2026-01-01\n"
SHOP_SOURCE = {
    "path": "shop.csv",
    "key": "id",
    "columns": {"email": "email", "time": "updated_at"},
    "consent": {"email": "accepts_marketing"},
}
# In each of these files, Ben has withdrawn and Ana has not.
WITHDRAWALS = {
    "negated header": ("crm.csv", f"email,No Marketing\n{ANA},0\n{BEN},1\n"),
    "negated header in German": ("crm.csv", f"email,Keine Werbung\n{ANA},nein\n{BEN},ja\n"),
    "status": ("crm.csv", f"email,Status\n{ANA},active\n{BEN},unsubscribed\n"),
    "allow": ("crm.csv", f"email,Do not allow Bulk Emails\n{ANA},Allow\n{BEN},Do Not Allow\n"),
    "date": ("crm.csv", f"email,unsubscribed_at\n{ANA},\n{BEN},2026-02-01\n"),
    "file": ("unsubscribes.csv", f"email,created_at\n{BEN},2026-02-01\n"),
    "directory": ("opt-outs/march.csv", f"email\n{BEN}\n"),
    "subdirectory": ("mailer/unsubscribes/march.csv", f"email\n{BEN}\n"),
    "check mark": ("crm.csv", f"email,Do Not Email\n{ANA},-\n{BEN},✓\n"),
    "cleaned": ("crm.csv", f"email,Status\n{ANA},active\n{BEN},cleaned\n"),
    "flag": ("crm.jsonl", f'{{"email":"{ANA}"}}\n{{"email":"{BEN}","emailBlacklisted":true}}\n'),
    "suppression": (
        "crm.csv",
        f'Email,Email Suppressions\n{ANA},[]\n{BEN},"[{{""reason"": ""USER_SUPPRESSED""}}]"\n',
    ),
}
UNRESOLVED = {
    "Opt in/out": ("crm.csv", f"email,Opt in/out\n{ANA},1\n{BEN},0\n"),
    "tags": ("crm.csv", f'email,tags\n{ANA},vip\n{BEN},"vip, do-not-contact"\n'),
    "contactable": ("crm.csv", f"email,contactable\n{ANA},Y\n{BEN},N\n"),
    "Status": ("crm.csv", f"email,Status\n{ANA},paused\n{BEN},unsubscribed\n"),
    "GDPR": ("crm.csv", f"email,GDPR\n{ANA},granted\n{BEN},withdrawn\n"),
    "Estado": ("crm.csv", f"email,Estado\n{ANA},activo\n{BEN},baja\n"),
    "$file": ("all_except_unsubscribed.csv", f"email\n{ANA}\n"),
}


def create_project(path, files, *, is_inferred=True):
    """Return a project with the audience `news`. Unless `is_inferred`, other files map only their email."""
    paths = [name.split("/")[0] for name in files]
    sources = {
        f"other{index}": {"path": name, "columns": {"email": "email"}} for index, name in enumerate(paths)
    }
    settings = None if is_inferred else {"sources": sources | {"other0": SHOP_SOURCE}}
    directory = ProjectDirectory(path, files, settings)
    with directory.config.open("a") as config:
        config.write("audiences: {news: {}}\nmatching: {enabled: false}\n")
    return directory


def update_source(directory, name, **settings):
    document = yaml.safe_load(directory.config.read_text())
    document["sources"][name] |= settings
    directory.config.write_text(yaml.safe_dump(document))


def run_and_sync(directory):
    """Return the emails in the audience file, and the error of the sync."""
    directory.run_pipeline()
    [result] = run_sync(directory.project)
    path = directory.path / "audiences/news.csv"
    return {email for email in (ANA, BEN, CAL) if path.exists() and email in path.read_text()}, result.error


@pytest.mark.parametrize("is_inferred", [True, False])
@pytest.mark.parametrize("case", WITHDRAWALS)
def test_withdrawal_overrides_grant_of_another_source(tmp_path, case, is_inferred):
    directory = create_project(
        tmp_path, dict([("shop.csv", SHOP), WITHDRAWALS[case]]), is_inferred=is_inferred
    )
    assert run_and_sync(directory) == ({ANA}, None)


@pytest.mark.parametrize("is_inferred", [True, False])
@pytest.mark.parametrize("column", UNRESOLVED)
def test_unresolved_column_blocks_additions_until_ignored(tmp_path, column, is_inferred):
    directory = create_project(
        tmp_path, dict([("shop.csv", SHOP), UNRESOLVED[column]]), is_inferred=is_inferred
    )
    [name] = [
        name for name, source in directory.project.settings.sources.items() if source.path != "shop.csv"
    ]
    assert directory.project.settings.sources[name].unresolved == ([column] if is_inferred else [])

    members, error = run_and_sync(directory)
    assert not members and f"`{column}`" in error

    update_source(directory, name, ignore=[column])
    assert run_and_sync(directory) == ({ANA, BEN}, None)


def test_negated_column_mapped_as_consent_does_not_grant(tmp_path):
    directory = create_project(
        tmp_path, {"shop.csv": SHOP, "crm.csv": f"email,No Marketing\n{BEN},1\n{CAL},1\n"}, is_inferred=False
    )
    update_source(directory, "other1", consent={"email": "No Marketing"})
    assert run_and_sync(directory) == ({ANA}, None)


def test_new_value_restricts_sync_to_removals_until_mapped(tmp_path):
    directory = create_project(tmp_path, {"shop.csv": SHOP})
    assert run_and_sync(directory) == ({ANA, BEN}, None)

    # Ben was deleted upstream.
    rows = SHOP.replace(f"2,{BEN},yes", f"3,{CAL},yes") + "4,dee@moss.org,paused,2026-01-01\n"
    members, error = run_and_sync(directory.write_files({"shop.csv": rows}))
    assert members == {ANA} and "`paused` on line 4" in error

    update_source(directory, "shop", consent_values={"accepts_marketing": {"paused": "withdrawn"}})
    assert run_and_sync(directory) == ({ANA, CAL}, None)


@pytest.mark.parametrize("name", ["crm.csv", "crm.jsonl"])
def test_withdrawal_is_found_far_below_the_first_rows(tmp_path, name):
    rows = [{"email": f"p{number}@moss.org"} for number in range(1000)] + [
        {"email": BEN, "status": "unsubscribed"}
    ]
    texts = {
        "crm.csv": "email,status\n" + "".join(f"{row['email']},{row.get('status', '')}\n" for row in rows),
        "crm.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
    }
    directory = create_project(tmp_path, {"shop.csv": SHOP, name: texts[name]}, is_inferred=False)
    assert run_and_sync(directory) == ({ANA}, None)


@pytest.mark.parametrize("is_inferred", [True, False])
@pytest.mark.parametrize(("granted_at", "expected"), [("2026-03-01", {ANA, BEN}), ("2026-01-15", {ANA})])
def test_consent_time_decides_whether_grant_lifts_withdrawal(tmp_path, granted_at, expected, is_inferred):
    shop = SHOP.replace("updated_at", "updated_at,accepts_marketing_updated_at").replace(
        "-01\n", f"-01,{granted_at}\n"
    )
    files = {"shop.csv": shop, "crm.csv": f"email,unsubscribed_at\n{BEN},2026-02-01\n"}
    assert run_and_sync(create_project(tmp_path, files, is_inferred=is_inferred)) == (expected, None)


@pytest.mark.parametrize("time_column", ["Newsletter Timestamp", "consent_date"])
def test_resubscription_in_a_later_export_counts(tmp_path, time_column):
    header = f"id,email,Newsletter,{time_column}\n"
    directory = create_project(tmp_path, {"crm.csv": f"{header}1,{ANA},unsubscribed,2026-01-05\n"})
    assert run_and_sync(directory) == (set(), None)
    directory.write_files({"crm.csv": f"{header}1,{ANA},subscribed,2026-03-09\n"})
    assert run_and_sync(directory) == ({ANA}, None)


def test_opt_in_time_does_not_date_a_withdrawal(tmp_path):
    crm = f"email,Newsletter,opt_in_date\n{BEN},unsubscribed,2025-01-01\n"
    assert run_and_sync(create_project(tmp_path, {"shop.csv": SHOP, "crm.csv": crm})) == ({ANA}, None)


def test_init_asks_about_unresolved_columns_in_a_terminal(tmp_path, monkeypatch):
    terminal = SimpleNamespace(isatty=lambda: True)
    monkeypatch.setattr(init, "sys", SimpleNamespace(stdin=terminal, stdout=terminal))
    directory = ProjectDirectory(
        tmp_path, {"crm.csv": f"email,Opt in/out,gdpr\n{ANA},in,Y\n{BEN},out,N\n"}, {}
    )
    directory.config.unlink()

    directory.run_cli("init", str(tmp_path / "crm.csv"), input="yes\n\nno\ngranted\nwithdrawn\n")

    directory.config.write_text(directory.config.read_text() + "audiences: {news: {}}\n")
    assert directory.project.settings.sources["crm"].ignore == ["gdpr"]
    assert run_and_sync(directory) == ({ANA}, None)
