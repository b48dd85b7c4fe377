import pytest

from idr_platform.errors import IdrError
from idr_platform.sync.planning import plan_sync
from idr_platform_tests.sync.sync_project import SyncProject, build_customer_rows

ANA, BEN, CY, PHONE = "ana@moss.org", "ben@moss.org", "cy@moss.org", "+14158672214"
ROWS = (f"1,Ana,{ANA},,yes,2026-01-01", f"2,Ben,{BEN},{PHONE},unsubscribed,2026-01-01", f"3,Cy,{CY},,,")
SUPPRESSION = {"news": {"kind": "suppression"}}


def select_records(*record_ids):
    return f"SELECT profile_id FROM keyring WHERE record_id::INT IN {list(record_ids)}"


def list_emails(shop, name):
    return {row["email"] for row in shop.read_audience_file(name)}


def test_suppression_list_includes_opt_outs_and_excludes_erased(tmp_path):
    shop = SyncProject(tmp_path, *ROWS, audiences=SUPPRESSION)
    shop.run_cli("opt-out", f"email:{ANA}")
    assert shop.sync_addresses() == {ANA, BEN, PHONE, CY}

    shop.run_cli("erase", f"email:{BEN}", "--yes")

    assert shop.sync_addresses() == {ANA, CY}


def test_suppression_list_with_failing_query_keeps_opt_outs_and_drops_erased(tmp_path):
    shop = SyncProject(tmp_path, *ROWS, audiences=SUPPRESSION)
    shop.run_sync()
    shop.update_settings(audiences={"news": {"kind": "suppression", "sql": "FROM missing"}})
    shop.run_cli("erase", f"email:{CY}", "--yes")

    assert "query failed" in shop.run_sync()[0].error
    assert list_emails(shop, "news") == {ANA, BEN}


def test_klaviyo_refuses_suppression_list(tmp_path):
    destinations = {"mail": {"type": "klaviyo", "audience": "news", "list_id": "X1"}}
    with pytest.raises(IdrError, match=r"destinations\.mail\.audience: `news` is a suppression list"):
        SyncProject(tmp_path, *ROWS, audiences=SUPPRESSION, destinations=destinations)


def test_suppression_list_declares_no_consent_to_google(tmp_path, start_server):
    google = start_server("google")
    google.expects_consent = False
    destinations = {"ads": {"audience": "news", **google.settings}}
    shop = SyncProject(tmp_path, *ROWS, audiences=SUPPRESSION, destinations=destinations)

    assert [(result.error, result.added) for result in shop.run_sync()] == [(None, 3)]


def test_reference_has_profiles_before_consent(tmp_path):
    audiences = {
        "Big-buyers": {"purpose": "news", "sql": select_records(1, 2)},
        "copy": {"kind": "suppression", "sql": 'FROM Audiences."big-buyers" -- not audiences.copy'},
        "others": {
            "kind": "suppression",
            "sql": "SELECT profile_id FROM profiles EXCEPT FROM audiences.copy",
        },
        "mailable": {"purpose": "news", "sql": "FROM audiences.copy WHERE 'audiences.mailable' <> ''"},
    }
    shop = SyncProject(tmp_path, *ROWS, audiences=audiences)

    shop.run_cli("sync")

    expected = {"Big-buyers": {ANA}, "copy": {ANA, BEN}, "others": {CY}, "mailable": {ANA}}
    assert {name: list_emails(shop, name) for name in audiences} == expected


def test_reference_cycle_is_refused(tmp_path):
    audiences = {"a": {"sql": "FROM audiences.b"}, "b": {"sql": "FROM audiences.a"}}
    with pytest.raises(IdrError, match=r"audiences\.a\.sql: refers to itself \(a -> b -> a\)"):
        SyncProject(tmp_path, *ROWS, audiences=audiences)


def test_error_names_referenced_audience(tmp_path):
    audiences = {"a": {"sql": "FROM audiences.b"}, "b": {"sql": "FROM audiences.missing"}}
    error = plan_sync(SyncProject(tmp_path, *ROWS, audiences=audiences).project)[0].error

    assert error.startswith("audiences.b: ")
    assert "missing" in error


def test_change_to_suppression_list_waits_for_approval(tmp_path):
    shop = SyncProject(tmp_path, *ROWS)
    shop.run_sync()
    shop.update_settings(audiences=SUPPRESSION)
    assert shop.sync_addresses() == {ANA}

    shop.run_cli("approve")

    assert shop.sync_addresses() == {ANA, BEN, PHONE, CY}


def test_mass_change_in_referenced_audience_waits_for_approval(tmp_path):
    audiences = {
        "news": {"purpose": "news", "sql": "FROM audiences.middle"},
        "middle": {"sql": "FROM audiences.base"},
        "base": {},
    }
    shop = SyncProject(tmp_path, *build_customer_rows(20), audiences=audiences)
    shop.run_sync()

    shop.update_settings(audiences=audiences | {"base": {"sql": select_records(1)}})

    holds = {plan.target.name: plan.hold_reason for plan in plan_sync(shop.project)}
    assert "remove 19 of 20" in holds["news"]
