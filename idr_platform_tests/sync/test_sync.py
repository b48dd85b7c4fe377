import contextlib
import random
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from idr_platform.core.schemas.sync import SyncLedger
from idr_platform.operations.alerts.incidents import read_open_incidents
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.tables import Table
from idr_platform.store.writer import open_writer
from idr_platform.sync.erasure import queue_erasure
from idr_platform.sync.planning import approve_sync, pause_sync, plan_sync
from idr_platform.sync.status import compute_sync_token, read_backlog, read_ledger
from idr_platform_tests.shop_project import SECRET, MockAlertServer
from idr_platform_tests.sync.mock_servers import MOCK_SERVERS, hash_text
from idr_platform_tests.sync.sync_project import SyncProject, build_customer_rows

ANA, BEN, HOME = "ana@moss.org", "ben@moss.org", "+14158672214"
HOUSEMATES = (f"1,Ana,{ANA},{HOME},yes,2026-01-01", f"2,Ben,{BEN},{HOME},yes,2026-01-02")


def build_destinations(**servers):
    return {name: {"audience": "news", **server.settings} for name, server in servers.items()}


def test_sync_reverses_false_merge_at_destination(tmp_path, start_server):
    """While Ben is merged with Ana, his address is sent in place of hers."""
    meta = start_server("meta")
    audiences = {"news": {"purpose": "news", "sql": "SELECT profile_id FROM keyring WHERE record_id = '1'"}}
    shop = SyncProject(
        tmp_path,
        *HOUSEMATES,
        audiences=audiences,
        destinations=build_destinations(ads=meta),
        guards={"enabled": False},
    )
    shop.run_cli("sync")
    assert meta.list_members() == meta.encode_member(BEN, HOME)
    shop.update_settings(guards={})
    shop.run_pipeline()
    assert "ads (meta): 1 to add, 1 to remove" in shop.run_cli("sync", "--dry-run").output
    assert meta.list_members() == meta.encode_member(BEN, HOME)
    assert "ads (meta): 1 added, 1 removed" in shop.run_cli("sync").output
    assert meta.list_members() == meta.encode_member(ANA, HOME)
    assert_frame_equal(
        SyncLedger.validate(read_ledger(shop.project.directory)),
        shop.read_table("sync_ledger"),
        check_row_order=False,
    )
    removed = read_ledger(shop.project.directory, [shop.read_keyring()["crm/1"]]).filter(state="leaving")
    assert removed.select("email", "sent_email").rows() == [(None, hash_text(BEN))]


@pytest.mark.slow
def test_sync_updates_fields_from_query(tmp_path, start_server):
    webhook = start_server("webhook")
    audience = {"purpose": "news", "sql": "FROM golden_record;", "fields": ["first_name"], "send": ["email"]}
    destinations = build_destinations(hook=webhook) | {"news": {"audience": "news"}}
    shop = SyncProject(tmp_path, HOUSEMATES[0], audiences={"news": audience}, destinations=destinations)
    shop.run_sync()
    shop.load_rows(f"1,Anna,{ANA},{HOME},yes,2026-02-01")
    assert [(result.added, result.removed) for result in shop.run_sync()] == [(1, 0), (1, 0)]
    member = {"profile_id": shop.read_keyring()["crm/1"], "email": ANA}
    assert list(webhook.members.values()) == [member | {"phone": None, "fields": {"first_name": "Anna"}}]
    assert shop.read_audience_file() == [member | {"phone": "", "first_name": "Anna"}]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT email FROM golden_record", "no column named profile_id"),
        ("FROM golden_records", "golden_records does not exist"),
        ("DROP VIEW keyring; FROM golden_record", "one SELECT"),
        ("FROM golden_record WHERE email::INT > 1", "ConversionException"),
    ],
)
@pytest.mark.slow
def test_sync_with_invalid_query_sends_only_opt_outs(tmp_path, sql, cause):
    shop = SyncProject(tmp_path, *HOUSEMATES)
    shop.run_sync()
    shop.update_settings(audiences={"news": {"purpose": "news", "sql": sql}})
    shop.run_cli("opt-out", ANA)
    output = shop.run_cli("sync", code=1).output
    assert cause in output and "moss.org" not in output
    assert [row["email"] for row in shop.read_audience_file()] == [BEN]


def test_sync_holds_mass_change_only_if_caused_by_settings(tmp_path):
    shop = SyncProject(tmp_path, *build_customer_rows(20))
    assert len(shop.sync_addresses()) == 20
    shop.load_rows(*build_customer_rows(40)[20:])
    assert len(shop.sync_addresses()) == 40
    shop.update_settings(audiences={"news": {"purpose": "nwes"}})
    shop.run_cli("opt-out", "crm/0")
    output = shop.run_cli("sync").output
    assert "remove 39 of 39" in output and "Stated purposes: news" in output
    assert len(shop.read_audience_file()) == 39 and read_backlog(shop.project)[0].hold_reason
    assert len(approve_sync(shop.project)) == 1
    assert shop.sync_addresses() == set()


@pytest.mark.slow
def test_sync_holds_new_settings_despite_sync_before_run(tmp_path):
    shop = SyncProject(tmp_path, *(row.replace(",,yes", f",{HOME},yes") for row in build_customer_rows(15)))
    shop.run_sync()
    shop.update_settings(guards={"enabled": False})
    shop.run_sync()
    shop.run_pipeline()
    assert shop.run_sync()[0].hold_reason and len(shop.read_audience_file()) == 15


def test_plan_sync_applies_confidence_requirements_to_given_snapshot(tmp_path):
    requirements = {
        "all": {},
        "observed": {"observed_only": True},
        "likely": {"min_confidence": 0.9},
        "sure": {"min_confidence": 0.95},
    }
    audiences = {
        name: {"purpose": "news", "send": ["email"], **requirement}
        for name, requirement in requirements.items()
    }
    shop = SyncProject(tmp_path, *HOUSEMATES, audiences=audiences)
    snapshot = read_current_snapshot(shop.project.directory)
    is_ana = pl.col("profile_id") == shop.read_keyring()["crm/1"]
    profiles = snapshot.scan_table(Table.PROFILES).with_columns(
        confidence=pl.when(is_ana).then(0.9).otherwise(1.0)
    )
    with open_writer(shop.project.directory) as writer:
        candidate = writer.write_tables(
            replace(snapshot, number=2), replaced={Table.PROFILES: profiles.collect()}
        )
    adds = {
        item.target.name: set(item.difference.adds["email"]) for item in plan_sync(shop.project, candidate)
    }
    assert adds == {"all": {ANA, BEN}, "observed": {BEN}, "likely": {ANA, BEN}, "sure": {BEN}}


@pytest.mark.slow
def test_preview_shows_sync_changes_of_overrides_and_other_config(tmp_path, monkeypatch):
    shop = SyncProject(tmp_path / "shop", *build_customer_rows(3))
    shop.run_sync()
    narrower = "audiences.news.sql=FROM golden_record WHERE email < 'person1'"
    assert "news  0 added  2 removed" in shop.run_cli("preview", "--set", narrower).output

    monkeypatch.chdir(shop.path)
    (tmp_path / "try.yaml").write_text(
        shop.config.read_text() + "guards: {blocked: ['email:person0@moss.org']}"
    )
    assert "news  0 added  1 removed\n" in shop.run_cli("preview", "--config", "../try.yaml").output
    assert len(shop.sync_addresses()) == 3


def test_sync_alerts_once_per_failed_or_held_destination(tmp_path, monkeypatch):
    monkeypatch.setenv("IDR_ALERT_SECRET", SECRET)
    monkeypatch.setenv("IDR_WEBHOOK_SECRET", SECRET)
    with MockAlertServer() as alert_server, MockAlertServer() as mailer:
        destinations = {"mailer": {"type": "webhook", "audience": "news", "url": mailer.url}}
        shop = SyncProject(
            tmp_path,
            *build_customer_rows(30),
            destinations=destinations,
            alerts={"webhook": {"url": alert_server.url}},
        )
        for mailer.status in (500, 500, 200):
            shop.run_sync()
        assert alert_server.kinds == ["idr.sync_failed"] and not read_open_incidents(shop.project.directory)

        shop.update_settings(audiences={"news": {"purpose": "news", "sql": "FROM golden_record LIMIT 0"}})
        shop.run_sync()
        shop.run_sync()
        assert alert_server.kinds == ["idr.sync_failed", "idr.sync_held"]
        assert b"remove 30 of 30" in alert_server.posts[1][2] and b"moss" not in b"".join(
            post[2] for post in alert_server.posts
        )


def test_paused_sync_sends_only_opt_outs(tmp_path):
    shop = SyncProject(tmp_path, *build_customer_rows(2))
    shop.run_sync()
    pause_sync(shop.project.directory, "the store was restored")
    shop.load_rows(f"9,Ana,{ANA},{HOME},yes,2026-01-01", "0,,person0@moss.org,,unsubscribed,2026-02-01")
    assert shop.sync_addresses() == {"person1@moss.org"}
    assert approve_sync(shop.project) == ["news: the store was restored"]
    assert shop.sync_addresses() == {"person1@moss.org", ANA, HOME}


@pytest.mark.slow
def test_sync_empties_repointed_destination_and_keeps_renamed_one(tmp_path, start_server):
    old, new = start_server("webhook"), start_server("webhook")
    shop = SyncProject(tmp_path, *build_customer_rows(15), destinations=build_destinations(first=old))
    shop.run_sync()
    shop.update_settings(destinations=build_destinations(hook=old))
    assert [(result.added, result.removed) for result in shop.run_sync()] == [(0, 0)]
    shop.update_settings(destinations=build_destinations(hook=new))
    shop.run_cli("opt-out", "crm/0")
    assert "no longer in idr.yaml" in shop.run_cli("sync").output
    assert (len(old.list_members()), len(new.list_members())) == (14, 0)
    approve_sync(shop.project)
    shop.run_sync()
    assert (len(old.list_members()), len(new.list_members()), len(read_backlog(shop.project))) == (0, 14, 1)
    shop.update_settings(destinations={}, audiences={})
    assert "leaving 14 members" in shop.run_cli("sync", "--abandon", "hook").output
    assert (len(new.list_members()), shop.run_sync(), StorePaths(shop.project.directory).list_ledgers()) == (
        14,
        [],
        [],
    )


@pytest.mark.slow
def test_sync_refuses_foreign_file_and_shared_location(tmp_path, start_server):
    webhook = start_server("webhook")
    shop = SyncProject(
        tmp_path,
        *HOUSEMATES,
        destinations=build_destinations(hook=webhook) | {"oops": {"audience": "news", "path": "crm/001.csv"}},
    )
    assert "sync did not write it" in shop.run_cli("sync", "--dry-run", code=1).output
    shop.run_cli("run", "--env", "dev")
    assert "in prod points to the same location" in shop.run_cli("sync", "--env", "dev", code=1).output
    assert webhook.requests == [] and (tmp_path / "crm/001.csv").read_text().startswith("id,name")


def test_sync_is_not_blocked_by_slow_destination_or_run(tmp_path, start_server):
    slow, fast, arrived = start_server("meta"), start_server("webhook"), threading.Event()
    slow.get_fault = lambda request: "error" if arrived.wait(20) else None
    fast.get_fault = lambda request: arrived.set()
    shop = SyncProject(tmp_path, *HOUSEMATES, destinations=build_destinations(a=slow, b=fast))
    with open_writer(shop.project.directory), ThreadPoolExecutor() as pool:
        results = [future.result(30) for future in [pool.submit(shop.run_sync), pool.submit(shop.run_sync)]]
    assert [failed.error for failed, _ in results] == ["The server answered HTTP 503."] * 2
    assert (len(fast.requests), fast.list_members()) == (1, {ANA, BEN, HOME})
    assert [(item.unsent, item.is_behind) for item in read_backlog(shop.project)] == [(2, True), (0, False)]


@pytest.mark.slow
def test_malformed_response_fails_only_its_destination(tmp_path, start_server):
    klaviyo = start_server("klaviyo")
    klaviyo.get_fault = lambda request: (400, {"errors": [ANA]})
    shop = SyncProject(
        tmp_path, *HOUSEMATES, destinations=build_destinations(mail=klaviyo) | {"news": {"audience": "news"}}
    )
    mail, news = shop.run_sync()
    assert "unexpected" in mail.error and ANA not in mail.error
    assert (news.error, news.added) == (None, 2)


def read_stored_text(directory):
    """Return the decoded text of the ledger files, the journal, and the ledger batches in the journal."""
    texts = [path.read_bytes().decode("latin-1") for path in directory.glob("journal*")]
    with contextlib.closing(sqlite3.connect(directory / "journal.sqlite")) as journal:
        batches = [blob for (blob,) in journal.execute("SELECT entries FROM sync_batches")]
    files = [path for path in directory.glob("sync/*") if path.suffix != ".lock"]
    return "".join([*texts, *(pl.read_parquet(source).write_csv() for source in (*files, *batches))])


def test_paused_sync_sends_erasure_and_keeps_no_address(tmp_path, start_server):
    klaviyo = start_server("klaviyo")
    shop = SyncProject(
        tmp_path, *HOUSEMATES, destinations=build_destinations(mail=klaviyo) | {"news": {"audience": "news"}}
    )
    shop.run_sync()
    shop.run_cli("opt-out", ANA, "--purpose", "news")
    pause_sync(shop.project.directory, "the store was restored")
    assert queue_erasure(
        shop.project, [shop.read_keyring()["crm/1"]], [("email", ANA)], request_deletion=True
    ) == [
        "mail",
        "news",
    ]
    klaviyo.get_fault = lambda request: "error"
    shop.run_sync()
    assert ANA in read_stored_text(shop.project.directory)
    klaviyo.queue_faults()
    shop.run_sync()
    assert (klaviyo.list_members(), klaviyo.deleted) == ({BEN}, [ANA])
    assert [(row["email"], row["phone"]) for row in shop.read_audience_file()] == [(BEN, HOME)]
    assert ANA not in read_stored_text(shop.project.directory)


@pytest.mark.slow
def test_sync_token_changes_with_each_input(tmp_path):
    shop, now = SyncProject(tmp_path, *HOUSEMATES), datetime.now(UTC)
    shop.run_sync()
    tokens = [compute_sync_token(shop.project, now)]
    shop.run_sync()
    assert compute_sync_token(shop.project, now) == tokens[0]
    for change_input in (
        lambda: shop.run_cli("opt-out", ANA),
        lambda: shop.load_rows(*build_customer_rows(1)),
        lambda: shop.update_settings(audiences={"news": None}),
        lambda: queue_erasure(shop.project, ["p1"], []),
    ):
        change_input()
        tokens.append(compute_sync_token(shop.project, now))
    assert len(set(tokens)) == 5


@pytest.mark.slow
def test_sync_recovers_from_kill_during_batch(tmp_path, start_server):
    webhook = start_server("webhook")
    shop = SyncProject(tmp_path, *build_customer_rows(350), destinations=build_destinations(hook=webhook))
    process = subprocess.Popen([Path(sys.executable).with_name("idr"), "sync"], cwd=tmp_path)
    webhook.get_fault = lambda request: (
        (process.kill() or "disconnect") if len(webhook.requests) == 2 else None
    )
    process.wait(60)
    assert read_backlog(shop.project)[0].states == {"sending": 100, "confirmed": 100}
    shop.load_rows(*(row.replace("yes,2026-01", "no,2026-02") for row in build_customer_rows(349)))
    shop.run_sync()
    assert webhook.list_members() == {"person349@moss.org"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_sync_converges_after_random_files_and_faults(tmp_path, start_server, seed):
    rng, now = random.Random(seed), datetime.now(UTC)
    servers = {type_: start_server(type_) for type_ in MOCK_SERVERS}
    shop = SyncProject(
        tmp_path, *HOUSEMATES, destinations=build_destinations(**servers) | {"news": {"audience": "news"}}
    )
    for server in servers.values():
        faults = random.Random(seed)
        server.get_fault = lambda _, faults=faults: faults.choice(
            [None] * 3 + ["throttle", "error after apply", "disconnect"]
        )
    withdrawn, answers = set(), ["yes"] * 8 + ["no", "unsubscribed"]
    for day in range(1, 13):
        shop.load_rows(
            *(
                f"{n},{rng.choice(['Ana', 'Ben', ''])},person{rng.randrange(25)}@moss.org,"
                f"+141586722{rng.randrange(10, 40)},{rng.choice(answers)},2026-02-{day:02}"
                for n in rng.sample(range(20), 5)
            )
        )
        if rng.random() < 0.3:
            withdrawn.add(email := f"person{rng.randrange(25)}@moss.org")
            shop.run_cli("opt-out", email)
        shop.run_sync(clock=lambda day=day: now + timedelta(hours=day))
    for server in servers.values():
        server.queue_faults()
    for day in range(2, 7):
        assert not any(
            result.error for result in shop.run_sync(clock=lambda day=day: now + timedelta(days=day))
        )
    members = [(row["email"] or None, row["phone"] or None) for row in shop.read_audience_file()]
    assert members and not withdrawn & {email for email, _ in members}
    for server in servers.values():
        assert server.list_members() == {
            value for member in members for value in server.encode_member(*member)
        }
    assert len(read_ledger(shop.project.directory)) == 5 * len(members)
    assert all(
        item.difference.adds.is_empty() and item.difference.stale.is_empty()
        for item in plan_sync(shop.project)
    )


@pytest.mark.slow
def test_sync_sensor_requests_one_run_that_syncs(tmp_path):
    import dagster as dg

    from idr_platform.orchestration.definitions import build_definitions
    from idr_platform.orchestration.sync import SYNC_JOB

    shop = SyncProject(tmp_path, *HOUSEMATES)
    definitions = build_definitions(shop.config)
    sensor = definitions.resolve_sensor_def("idr_sync")
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        context = dg.build_sensor_context(instance=instance)
        assert [type(sensor(context)), type(sensor(context))] == [dg.RunRequest, dg.SkipReason]
        result = definitions.resolve_job_def(SYNC_JOB).execute_in_process(instance=instance)
    [event] = [
        item.materialization
        for item in result.get_asset_materialization_events()
        if item.asset_key.path[-1] == "sync_ledger"
    ]
    assert event.metadata["default/news"].value == {"added": 2, "removed": 0, "confirmed": 2}
    assert len(shop.read_audience_file()) == 2


@pytest.mark.parametrize("damage", ["delete", "truncate", "change_byte"])
def test_sync_refuses_damaged_ledger_and_keeps_due_removal(tmp_path, start_server, damage):
    webhook = start_server("webhook")
    shop = SyncProject(tmp_path, *HOUSEMATES, destinations=build_destinations(hook=webhook))
    shop.run_sync()
    shop.run_cli("opt-out", ANA)
    [path] = StorePaths(shop.project.directory).list_ledgers()
    content, request_count = path.read_bytes(), len(webhook.requests)
    if damage == "delete":
        path.unlink()
    elif damage == "truncate":
        path.write_bytes(content[: len(content) // 2])
    else:
        path.write_bytes(content.replace(b"ana@", b"anb@", 1))

    for arguments in (["sync"], ["sync", "--dry-run"]):
        message = shop.run_cli(*arguments, code=1).stderr
        assert path.name in message and "idr restore" in message
    assert len(webhook.requests) == request_count

    path.write_bytes(content)
    shop.run_sync()
    assert webhook.list_members() == {BEN, HOME}
