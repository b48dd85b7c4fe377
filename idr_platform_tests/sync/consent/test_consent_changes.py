"""Only a change of consent withdraws it, or lifts a withdrawal."""

import json
from datetime import UTC, datetime

import pytest

from idr_platform.store.journal.opt_outs import record_withdrawal
from idr_platform_tests.sync.sync_project import CRM, SyncProject

ANA, BEN, WORK = "ana@moss.org", "ben@moss.org", "ana@work.org"
BEN_ROW = f"2,Ben,{BEN},,yes,2026-01-01"
WEB = {"path": "web", "format": "segment", "kind": "event", "consent": {"news": "consent.News"}}
ORDERS = {
    "path": "orders.csv",
    "kind": "event",
    "key": "id",
    "columns": {"email": "email", "time": "placed"},
    "consent": {"news": "news"},
}
OPT_OUT_TIME = datetime(2026, 6, 15, tzinfo=UTC)

# An event is its month, its consent, its device and, unless it is anonymous, Ana's email.
# Each case is the events in load order, and whether they lift an opt-out in mid-June.
EVENT_CASES = {
    "repeated grant": ([(1, True, "d1", ANA), (7, True, "d1", ANA)], False),
    "repeat that is loaded first": ([(7, True, "d1", ANA), (1, True, "d1", ANA)], False),
    "repeat on a new device": ([(1, True, "d1", ANA), (7, True, "d2", ANA)], False),
    "repeat after an anonymous visit on a new device": (
        [(1, True, "d1", ANA), (7, True, "d2", None), (8, True, "d2", ANA)],
        False,
    ),
    "repeat that adds the email": ([(1, True, "d1", None), (7, True, "d1", ANA)], False),
    "repeat of a change before the opt-out": (
        [(1, True, "d1", ANA), (2, False, "d1", ANA), (3, True, "d1", ANA), (7, True, "d1", ANA)],
        False,
    ),
    "repeat after a withdrawal on another device": (
        [(1, True, "d1", ANA), (7, False, "d2", ANA), (8, True, "d1", ANA)],
        False,
    ),
    "first grant": ([(7, True, "d1", ANA)], True),
    "change to granted": ([(1, True, "d1", ANA), (7, False, "d1", ANA), (8, True, "d1", ANA)], True),
    "repeat of a change after the opt-out": (
        [(1, False, "d1", ANA), (7, True, "d1", None), (8, True, "d1", ANA)],
        True,
    ),
}


def load_event(shop, month, is_granted, device, email):
    event = {
        "type": "page",
        "messageId": f"m{month}",
        "anonymousId": f"device-{device}",
        "timestamp": f"2026-{month:02}-01T10:00:00Z",
        "context": {"traits": {"email": email}, "consent": {"categoryPreferences": {"News": is_granted}}},
    }
    shop.write_files({f"web/{month}.jsonl": json.dumps(event) + "\n"}).run_pipeline()


def create_project_with_order(path, *rows, key="id"):
    """Return a project in which an old order of Ana's has a grant."""
    (path / "orders.csv").write_text(f"id,email,news,placed\no1,{ANA},yes,2026-01-10\n")
    return SyncProject(path, *rows, sources={"crm": CRM | {"key": key}, "orders": ORDERS})


def sync_and_compare_with_rebuild(shop):
    """Return the synced addresses, after asserting that a rebuild gives the same consents and addresses."""
    addresses, consents = shop.sync_addresses(), shop.read_table("consents")
    shop.run_pipeline(full=True)
    assert shop.read_table("consents").equals(consents)
    assert shop.sync_addresses() == addresses
    return addresses


@pytest.mark.parametrize("case", EVENT_CASES)
def test_event_lifts_opt_out_only_by_changing_to_granted(tmp_path, case):
    events, is_lifted = EVENT_CASES[case]
    shop = SyncProject(tmp_path, BEN_ROW)
    shop.update_settings(sources={"crm": CRM, "web": WEB})
    record_withdrawal(shop.project.directory, [("email", ANA)], time=OPT_OUT_TIME)
    for event in events:
        load_event(shop, *event)

    assert sync_and_compare_with_rebuild(shop) == ({ANA, BEN} if is_lifted else {BEN})


def test_repeated_grant_does_not_lift_unsubscribe_after_rollback(tmp_path):
    shop = SyncProject(tmp_path, BEN_ROW, f"1,Ana,{ANA},,unsubscribed,2026-06-01")
    shop.update_settings(sources={"crm": CRM, "web": WEB})
    for month in (1, 7, 8):
        load_event(shop, month, True, "d1", ANA)
    assert shop.sync_addresses() == {BEN}

    shop.run_cli("rollback")

    assert shop.sync_addresses() == {BEN}


def test_repeated_grant_does_not_lift_opt_out_after_events_expire(tmp_path):
    shop = SyncProject(tmp_path, BEN_ROW)
    shop.update_settings(sources={"crm": CRM, "web": WEB})
    record_withdrawal(shop.project.directory, [("email", ANA)], time=OPT_OUT_TIME)
    for month in (1, 2, 7):
        load_event(shop, month, True, "d1", ANA)

    shop.update_settings(retention={"event_days": 1})
    shop.run_cli("run")

    assert "web/m2" not in shop.read_keyring()
    assert shop.sync_addresses() == {BEN}


def test_repeated_grant_in_new_order_does_not_lift_unsubscribe(tmp_path):
    shop = create_project_with_order(tmp_path, BEN_ROW, f"1,Ana,{ANA},,unsubscribed,2026-02-01")
    orders = f"id,email,news,placed\no1,{ANA},yes,2026-01-10\no2,{ANA},yes,2026-03-01\n"

    shop.write_files({"orders.csv": orders}).run_pipeline()

    assert shop.sync_addresses() == {BEN}


@pytest.mark.parametrize(
    ("key", "delivery", "times"),
    [
        ("id", "overwrite_rows", ("", "", "")),
        ("id", "load_rows", ("", "", "")),
        ("id", "load_rows", ("2026-01-01", "2026-02-01", "2026-03-01")),
        ("id", "overwrite_rows", ("2026-01-01", "2026-01-01", "2026-01-01")),
        (None, "load_rows", ("", "", "")),
        (None, "load_rows", ("2026-01-01", "2026-02-01", "2026-03-01")),
        (None, "overwrite_rows", ("", "", "")),
        (None, "overwrite_rows", ("2026-01-01", "2026-02-01", "2026-03-01")),
    ],
)
def test_change_to_no_overrides_old_order_until_record_grants_again(tmp_path, key, delivery, times):
    shop = create_project_with_order(tmp_path, BEN_ROW, f"1,Ana,{ANA},,yes,{times[0]}", key=key)
    deliver_rows = getattr(shop, delivery)
    assert shop.sync_addresses() == {ANA, BEN}

    deliver_rows(BEN_ROW, f"1,Ana,{ANA},,no,{times[1]}")
    assert shop.sync_addresses() == {BEN}
    deliver_rows(BEN_ROW, f"1,Anna,{ANA},,no,{times[1]}")
    assert sync_and_compare_with_rebuild(shop) == {BEN}

    deliver_rows(BEN_ROW, f"1,Anna,{ANA},,yes,{times[2]}")
    assert shop.sync_addresses() == {ANA, BEN}


@pytest.mark.parametrize(
    ("states", "is_withdrawn"),
    [(["no"], True), (["no", "no"], True), ([], False), (["yes"], False), (["no", "yes"], False)],
)
def test_last_change_in_keyless_source_outlives_its_row(tmp_path, states, is_withdrawn):
    shop = create_project_with_order(tmp_path, BEN_ROW, f"1,Ana,{ANA},,yes,", key=None)
    for name, state in zip(["Anna", "Ana"], states, strict=False):
        shop.overwrite_rows(BEN_ROW, f"1,{name},{ANA.upper() if name == 'Anna' else ANA},,{state},")

    shop.overwrite_rows(BEN_ROW)

    assert sync_and_compare_with_rebuild(shop) == ({BEN} if is_withdrawn else {ANA, BEN})


@pytest.mark.parametrize(
    ("later_rows", "expected"),
    [
        ([f"1,Ana,{ANA},,no,2026-01-01"], {ANA}),
        ([f"1,Ana,{ANA},,yes,2026-02-01", f"3,Tom,{ANA},,no,2026-03-01"], {ANA}),
        ([f"1,Ana,{ANA},,no,2026-02-01"], set()),
    ],
    ids=["older row", "shared mailbox", "same time"],
)
def test_later_file_of_keyless_source_withdraws_only_by_a_change(tmp_path, later_rows, expected):
    shop = create_project_with_order(tmp_path, f"1,Ana,{ANA},,yes,2026-02-01", key=None)
    shop.load_rows(*later_rows)
    assert shop.sync_addresses() == expected


def test_undated_inferred_withdrawal_uses_load_time(tmp_path):
    shop = create_project_with_order(tmp_path, f"1,Ana,{ANA},,yes,")
    started_at = datetime.now(UTC)
    shop.overwrite_rows(f"1,Ana,{ANA},,no,")
    finished_at = datetime.now(UTC)
    shop.overwrite_rows(f"1,Anna,{ANA},,no,")

    [withdrawn_at] = shop.read_table("consents").filter(state="withdrawn")["time"]
    assert started_at <= withdrawn_at <= finished_at


def test_change_to_no_covers_previous_address_and_outlives_record(tmp_path):
    shop = create_project_with_order(tmp_path, BEN_ROW, f"1,Ana,{ANA},,yes,")
    shop.overwrite_rows(BEN_ROW, f"1,Ana,{WORK},,no,")
    assert shop.sync_addresses() == {BEN}

    shop.run_cli("retract", "crm/1")
    shop.run_pipeline()

    assert sync_and_compare_with_rebuild(shop) == {BEN}


@pytest.mark.parametrize("key", ["id", None])
def test_record_that_never_granted_does_not_withdraw(tmp_path, key):
    shop = create_project_with_order(tmp_path, f"1,Ana,{ANA},,no,", key=key)
    shop.overwrite_rows(f"1,Anna,{ANA},,no,")
    assert shop.sync_addresses() == {ANA}


@pytest.mark.parametrize("key", ["id", None])
def test_unmapping_consent_column_does_not_withdraw(tmp_path, key):
    shop = create_project_with_order(tmp_path, f"1,Ana,{ANA},,yes,", key=key)
    shop.update_settings(sources={"crm": CRM | {"key": key, "consent": {}}, "orders": ORDERS})
    shop.run_pipeline()
    assert shop.sync_addresses() == {ANA}


def load_file_without_consent_column(shop, key):
    shop.update_settings(sources={"crm": CRM | {"key": key, "optional": ["news"]}, "orders": ORDERS})
    shop.file_count += 1
    content = f"id,name,email,phone,updated\n1,Ana,{ANA},,2026-03-01\n"
    shop.write_files({f"crm/{shop.file_count:03}.csv": content}).run_pipeline()


@pytest.mark.parametrize("key", ["id", None])
def test_file_without_optional_consent_column_does_not_withdraw(tmp_path, key):
    shop = create_project_with_order(tmp_path, f"1,Ana,{ANA},,yes,2026-01-01", key=key)
    load_file_without_consent_column(shop, key)
    assert sync_and_compare_with_rebuild(shop) == {ANA}

    shop.load_rows(f"1,Ana,{ANA},,no,2026-04-01")
    assert shop.sync_addresses() == set()


@pytest.mark.parametrize("key", ["id", None])
def test_return_of_optional_consent_column_does_not_lift_opt_out(tmp_path, key):
    shop = create_project_with_order(tmp_path, BEN_ROW, f"1,Ana,{ANA},,yes,2026-01-01", key=key)
    record_withdrawal(shop.project.directory, [("email", ANA)], time=OPT_OUT_TIME)
    load_file_without_consent_column(shop, key)

    shop.load_rows(f"1,Ana,{ANA},,yes,2026-07-01")

    assert shop.sync_addresses() == {BEN}


def test_undated_change_back_to_yes_does_not_lift_opt_out(tmp_path):
    shop = SyncProject(tmp_path, BEN_ROW, f"1,Ana,{ANA},,yes,")
    shop.overwrite_rows(BEN_ROW, f"1,Ana,{ANA},,no,")
    shop.run_cli("opt-out", ANA)
    shop.overwrite_rows(BEN_ROW, f"1,Ana,{ANA},,yes,")
    assert shop.sync_addresses() == {BEN}


def test_withdrawal_does_not_name_custom_order_type(tmp_path):
    columns = {"email": "email", "shop_order_id": "name", "time": "updated"}
    shop = SyncProject(
        tmp_path,
        f"1,A-100234,{ANA},,unsubscribed,2026-01-01",
        sources={"crm": CRM | {"columns": columns}},
        identifiers={"shop_order_id": {}},
    )
    assert shop.read_table("consents")["type"].to_list() == ["email"]
