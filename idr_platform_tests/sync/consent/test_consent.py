from datetime import UTC, datetime

import polars as pl
import pytest

from idr_platform.core.schemas.sync import Consents
from idr_platform.pipeline.gate.evaluation import HeldError
from idr_platform.store.journal.opt_outs import record_withdrawal
from idr_platform_tests.sync.mock_servers import hash_text
from idr_platform_tests.sync.sync_project import CRM, SyncProject, build_customer_rows

ANA, WORK, BEN, HOME = "ana@moss.org", "ana@work.org", "ben@moss.org", "+14158672214"
ANA_GRANT = f"1,Ana,{ANA},,yes,2026-01-01"

# Each case is the rows of each file in load order, and the expected addresses.
CASES = {
    "no is not a grant": ([[f"1,Ana,{ANA},,no,2026-01-01"]], set()),
    "no in another record is not a withdrawal": ([[ANA_GRANT, f"2,Ana,{ANA},,no,2026-02-01"]], {ANA}),
    "change to no ends grant": ([[ANA_GRANT], [f"1,Ana,{ANA},,no,2026-02-01"]], set()),
    "merge does not extend grant to another address": (
        [[f"1,Ana,{ANA},{HOME},yes,2026-01-01", f"2,Ana,{WORK},{HOME},,2026-02-01"]],
        {ANA, HOME},
    ),
    "withdrawal suppresses whole profile": (
        [[f"1,Ana,{ANA},{HOME},yes,2026-03-01", f"2,Ana,{WORK},{HOME},unsubscribed,2026-02-01"]],
        set(),
    ),
    "withdrawal suppresses its address in other profiles": (
        [[f"1,Ana,{ANA},{HOME},unsubscribed,2026-02-01", f"2,Ben,{BEN},{HOME},yes,2026-01-01"]],
        {BEN},
    ),
    "withdrawal outlives its record": (
        [[ANA_GRANT, f"2,Ana,{ANA},,unsubscribed,2026-02-01"], [f"2,Ben,{BEN},,,2026-03-01"]],
        set(),
    ),
    "later grant lifts withdrawal": ([[f"1,Ana,{ANA},,unsubscribed,2025-01-01"], [ANA_GRANT]], {ANA}),
    "grant lifts only its own address": (
        [[f"2,Ana,{ANA},{HOME},yes,2024-01-01", f"3,Ana,{ANA},{HOME},unsubscribed,2025-01-01", ANA_GRANT]],
        {ANA},
    ),
    "simultaneous grant does not lift": ([[ANA_GRANT, f"2,Ana,{ANA},,unsubscribed,2026-01-01"]], set()),
    "undated grant does not lift": ([[f"1,Ana,{ANA},,yes,", f"2,Ana,{ANA},,unsubscribed,2026-01-01"]], set()),
    "future grant does not lift": (
        [[f"1,Ana,{ANA},,yes,2090-01-01", f"2,Ana,{ANA},,unsubscribed,2026-01-01"]],
        set(),
    ),
    "re-exported grant does not lift": (
        [[ANA_GRANT, f"2,Ana,{ANA},,unsubscribed,2026-02-01"], [f"1,Ana,{ANA},{HOME},yes,2026-03-01"]],
        set(),
    ),
    "change back to yes lifts": (
        [
            [ANA_GRANT, f"2,Ana,{ANA},,unsubscribed,2026-02-01"],
            [f"1,Ana,{ANA},,yes,2026-04-01"],
            [f"1,Ana,{ANA},,no,2026-03-01"],
        ],
        {ANA},
    ),
    "undated withdrawal is not lifted": ([[ANA_GRANT, f"2,Ana,{ANA},,unsubscribed,"]], set()),
    "withdrawal covers mailbox variants": (
        [["1,Ana,a.na@gmail.com,,yes,2026-01-01", "2,,ana+shop@gmail.com,,unsubscribed,2026-02-01"]],
        set(),
    ),
    "digest withdraws its address": ([[ANA_GRANT, f"2,,{hash_text(ANA)},,unsubscribed,2026-02-01"]], set()),
    "digest is not sent": ([[f"1,Ana,{hash_text(ANA)},,yes,2026-01-01"]], set()),
}


@pytest.mark.parametrize("case", CASES)
def test_sync_sends_only_consented_addresses(tmp_path, case):
    (first, *later), expected = CASES[case]
    shop = SyncProject(tmp_path, *first)
    for rows in later:
        shop.load_rows(*rows)
    assert shop.sync_addresses() == expected


@pytest.mark.slow
def test_withdrawal_outlives_overwritten_file_and_rebuild(tmp_path):
    shop = SyncProject(tmp_path, ANA_GRANT, f"2,Ana,{ANA},,unsubscribed,2026-02-01")
    shop.overwrite_rows(ANA_GRANT, f"2,Ana,{ANA},,,2026-02-01", f"3,Ben,{BEN},,yes,2026-01-01")
    assert shop.sync_addresses() == {BEN}
    shop.run_pipeline(full=True)
    assert shop.sync_addresses() == {BEN}


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["row", "source"])
def test_withdrawal_outlives_removed_row_or_source(tmp_path, loss):
    shop = SyncProject(tmp_path, ANA_GRANT, f"2,Ben,{BEN},,yes,2026-01-01")
    unsubscribes = {
        "path": "stops",
        "snapshot": True,
        "columns": {"email": "email"},
        "opt_outs": {"news": "stop"},
    }
    shop.update_settings(sources={"crm": CRM, "stops": unsubscribes})
    shop.write_files({"stops/1.csv": f"email,stop\n{ANA},yes\n"}).run_pipeline()
    assert shop.sync_addresses() == {BEN}
    if loss == "row":
        shop.write_files({"stops/2.csv": "email,stop\ncy@moss.org,yes\n"})
    else:
        shop.update_settings(sources={"crm": CRM})
    shop.run_pipeline()
    assert shop.sync_addresses() == {BEN}


@pytest.mark.parametrize("key", ["id", None])
def test_overwritten_file_lifts_opt_out_only_by_renewed_grant(tmp_path, key):
    def overwrite_and_sync(state, day):
        shop.overwrite_rows(f"1,Ana,{ANA},,{state},2026-{day}", f"2,Ben,{BEN},,yes,2026-{day}")
        return shop.sync_addresses()

    shop = SyncProject(tmp_path, ANA_GRANT, sources={"crm": CRM | {"key": key}})
    record_withdrawal(shop.project.directory, [("email", ANA)], time=datetime(2026, 2, 1, tzinfo=UTC))
    assert overwrite_and_sync("yes", "03-01") == {BEN}
    assert overwrite_and_sync("unsubscribed", "04-01") == {BEN}
    assert overwrite_and_sync("yes", "05-01") == {ANA, BEN}
    before = shop.read_table("consents")
    shop.run_pipeline(full=True)
    assert shop.read_table("consents").equals(before)


@pytest.mark.parametrize(
    ("grant", "withdrawal", "expected"),
    [
        ("2025-01-01,2026-03-01", "2025-06-01,2026-02-01", set()),
        ("2026-02-15,2026-03-01", "2025-06-01,2026-02-01", {ANA}),
        ("2026-02-15,2026-03-01", "2025-06-01,", set()),
    ],
)
def test_grant_is_dated_by_created_and_withdrawal_by_time(tmp_path, grant, withdrawal, expected):
    shop = SyncProject(tmp_path)
    columns = {"email": "email", "created": "created", "time": "updated"}
    shop.update_settings(sources={"list": CRM | {"path": "list.csv", "columns": columns}})
    rows = f"id,email,news,created,updated\n1,{ANA},yes,{grant}\n2,{ANA},unsubscribed,{withdrawal}\n"
    shop.write_files({"list.csv": rows}).run_pipeline()
    assert shop.sync_addresses() == expected


def test_mapping_consent_later_does_not_renew_grants(tmp_path):
    columns = CRM["columns"] | {"created": "phone"}
    del columns["phone"]
    crm = CRM | {"columns": columns}
    shop = SyncProject(
        tmp_path, f"1,Ana,{ANA},2025-01-01,yes,2026-03-01", sources={"crm": crm | {"consent": {}}}
    )
    record_withdrawal(shop.project.directory, [("email", ANA)], time=datetime(2026, 2, 1, tzinfo=UTC))
    shop.update_settings(sources={"crm": crm})
    shop.run_pipeline()
    assert shop.read_table("consents")["state"].to_list().count("granted") == 1
    assert shop.sync_addresses() == set()


def test_segment_withdrawal_suppresses_login_until_next_grant(tmp_path):
    def load_event(day, is_granted, traits="{}"):
        context = f'{{"consent":{{"categoryPreferences":{{"News":{is_granted}}}}}}}'
        line = f'"messageId":"m{day}","type":"identify","userId":"u1","timestamp":"2026-02-0{day}T00:00:00Z"'
        shop.write_files(
            {f"web/{day}.jsonl": f'{{{line},"traits":{traits},"context":{context}}}\n'}
        ).run_pipeline()

    shop = SyncProject(tmp_path, f"2,Ben,{BEN},,yes,2026-01-01")
    web = {"path": "web", "format": "segment", "kind": "event", "consent": {"news": "consent.News"}}
    shop.update_settings(sources={"crm": CRM, "web": web})
    load_event(1, "true", f'{{"email":"{ANA}"}}')
    assert shop.sync_addresses() == {ANA, BEN}
    load_event(2, "false")
    assert shop.sync_addresses() == {BEN}
    load_event(3, "true")
    assert shop.sync_addresses() == {ANA, BEN}
    Consents.validate(shop.read_table("consents").cast({"source": pl.Categorical}))


def test_opt_out_applies_without_run_and_keeps_housemate(tmp_path):
    shop = SyncProject(tmp_path, f"1,Ana,{ANA},{HOME},yes,2026-01-01", f"2,Ben,{BEN},{HOME},yes,2026-01-01")
    assert shop.sync_addresses() == {ANA, BEN, HOME}
    shop.run_cli("opt-out", "crm/1")
    assert shop.sync_addresses() == {BEN}


@pytest.mark.slow
def test_opt_out_applies_to_record_loaded_later(tmp_path):
    shop = SyncProject(tmp_path, f"2,Ben,{BEN},,yes,2026-01-01")
    assert "Purposes: news" in shop.run_cli("opt-out", ANA, "--purpose", "nwes", code=1).output
    assert "not a valid phone" in shop.run_cli("opt-out", "phone:12", code=1).output
    shop.run_cli("opt-out", " ANA@moss.org", "--purpose", "news")
    shop.load_rows(f"1,Ana,{ANA},{HOME},yes,2026-01-01")
    assert shop.sync_addresses() == {BEN}


@pytest.mark.slow
def test_opt_out_respects_purpose_and_time(tmp_path):
    shop = SyncProject(tmp_path, ANA_GRANT)
    record_withdrawal(shop.project.directory, [("email", ANA)], purpose="ads")
    record_withdrawal(shop.project.directory, [("email", ANA)], time=datetime(2025, 1, 1, tzinfo=UTC))
    assert shop.sync_addresses() == {ANA}
    shop.update_settings(audiences={"news": {"require_grant": False}})
    shop.load_rows(f"2,Ben,{BEN},,no,2026-01-01")
    assert shop.sync_addresses() == {BEN}


def test_held_run_applies_withdrawals_but_not_grants(tmp_path):
    shop = SyncProject(
        tmp_path, f"ana,Ana,{ANA},{HOME},yes,2026-01-01", *build_customer_rows(30), guards={"enabled": False}
    )
    before = shop.sync_addresses()
    shared_phone_rows = [f"x{n},,person{n}@moss.org,+14158679931,yes,2026-02-01" for n in range(30)]
    with pytest.raises(HeldError):
        shop.load_rows(*shared_phone_rows, f"stop,,{ANA},,unsubscribed,2026-02-01")
    assert shop.sync_addresses() == before - {ANA, HOME}


def test_rollback_does_not_restore_or_reassign_consent(tmp_path):
    shop = SyncProject(
        tmp_path,
        f"ana,Ana,{ANA},{HOME},yes,2026-01-01",
        f"ben,Ben,{BEN},,yes,2026-01-01",
        *build_customer_rows(3),
    )
    keyring = shop.read_keyring()
    shop.load_rows(
        f"stop,,{ANA},,unsubscribed,2026-02-01",
        f"ben,Ben,{BEN},,no,2026-02-01",
        "cy,Cy,cy@moss.org,,yes,2025-01-01",
        "again,,person0@moss.org,,,2026-02-01",
    )
    shop.run_cli("rollback")
    shop.run_sync()
    assert {row["email"]: row["profile_id"] for row in shop.read_audience_file()} == {
        f"person{n}@moss.org": keyring[f"crm/{n}"] for n in range(3)
    }
