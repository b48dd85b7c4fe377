import contextlib
import random

import polars as pl
import pytest

from idr_platform.core.http_client import DeliveryError, PermanentDeliveryError
from idr_platform_tests.sync.mock_servers import MOCK_SERVERS, SECRETS, hash_text

ANA, BEN = ("p1", "ana@moss.org", "+14158672214"), ("p2", "ben@moss.org", "+14158672214")
for_each_destination_type = pytest.mark.parametrize("type_", MOCK_SERVERS)


class SimulatedKill(BaseException):
    pass


@for_each_destination_type
def test_transfer_sends_only_difference(create_harness, type_):
    harness = create_harness(type_)
    harness.sync_until_final(ANA)
    assert harness.states == {"accepted" if type_ == "meta" else "confirmed": 1}
    harness.server.requests.clear()
    harness.sync_members(ANA)
    assert harness.server.requests == []
    transfer = harness.sync_members(ANA, BEN)
    assert (transfer.added_count, transfer.removed_count) == (1, 0)
    assert harness.server.list_members() == harness.encode_members(ANA, BEN)


@for_each_destination_type
def test_transfer_keeps_value_of_remaining_member(create_harness, type_):
    harness = create_harness(type_)
    harness.sync_until_final(ANA, BEN)
    harness.sync_members(BEN)
    assert harness.server.list_members() == harness.encode_members(BEN)


@pytest.mark.parametrize("type_", ["meta", "google", "klaviyo"])
def test_transfer_removes_nothing_for_new_profile_id(create_harness, type_):
    harness = create_harness(type_)
    harness.sync_until_final(ANA)
    assert harness.sync_members(("p9", *ANA[1:])).removed_count == 0
    assert harness.ledger.entries["profile_id"].to_list() == ["p9"]


@for_each_destination_type
def test_transfer_removes_released_value_if_addition_fails(create_harness, type_):
    harness = create_harness(type_)
    harness.sync_until_final(ANA)
    harness.server.get_fault = lambda request: (403, {})
    with pytest.raises(PermanentDeliveryError):
        harness.sync_members(("p9", *ANA[1:]))
    harness.server.queue_faults()
    harness.sync_until_final()
    assert (harness.server.list_members(), harness.states) == (set(), {})


@for_each_destination_type
def test_transfer_does_not_remove_member_it_failed_to_add(create_harness, type_):
    harness = create_harness(type_)
    harness.server.stored_values |= (
        {harness.server.upsert_profile({"email": ANA[1]})}
        if type_ == "klaviyo"
        else harness.encode_members(ANA)
    )
    harness.server.get_fault = lambda request: "throttle"
    with pytest.raises(DeliveryError):
        harness.sync_members(ANA)
    harness.server.queue_faults()
    harness.sync_until_final()
    assert harness.server.list_members() == harness.encode_members(ANA)


@pytest.mark.parametrize("type_", ["google", "klaviyo"])
@pytest.mark.parametrize("has_response", [True, False])
def test_transfer_repeats_removal_applied_before_addition(create_harness, type_, has_response):
    harness = create_harness(type_)
    harness.server.defers_jobs = True
    if has_response:
        harness.sync_members(ANA)
    else:
        harness.server.get_fault = lambda request: None if request.path == "/token" else "disconnect"
        with pytest.raises(DeliveryError):
            harness.sync_members(ANA)
        harness.server.queue_faults()
    harness.sync_members()
    harness.server.run_jobs()
    assert (harness.server.list_members(), harness.states) == (harness.encode_members(ANA), {"leaving": 1})
    harness.sync_until_final()
    assert (harness.server.list_members(), harness.states) == (set(), {})


def test_transfer_defers_addition_until_pending_removal_finishes(create_harness):
    harness = create_harness("google")
    harness.sync_until_final(ANA)
    harness.server.defers_jobs = True
    harness.sync_members()
    assert harness.sync_members(ANA).added_count == 0
    harness.sync_until_final(ANA)
    assert (harness.server.list_members(), harness.states) == (harness.encode_members(ANA), {"confirmed": 1})


@pytest.mark.parametrize("type_", ["meta", "google", "klaviyo"])
def test_transfer_rejects_only_invalid_row_and_retries_next_day(create_harness, type_):
    harness = create_harness(type_)
    invalid_member = ("p3", "odd@moss.org")
    harness.server.invalid_values = harness.encode_members(invalid_member)
    assert harness.sync_members(ANA, invalid_member, BEN).added_count == 2
    assert harness.server.list_members() == harness.encode_members(ANA, BEN)
    assert harness.ledger.entries.filter(state="rejected")["profile_id"].to_list() == ["p3"]
    harness.server.invalid_values = set()
    assert harness.sync_members(ANA, invalid_member, BEN).added_count == 0
    assert harness.sync_members(ANA, invalid_member, BEN, hours_later=25).added_count == 1


@for_each_destination_type
def test_transfer_does_not_retry_or_log_wrong_secret(create_harness, type_, monkeypatch, caplog):
    harness = create_harness(type_)
    caplog.set_level("DEBUG")
    wrong_secret = "whsec_" + "QUJD" * 8
    for name in SECRETS:
        monkeypatch.setenv(name, wrong_secret)
    with pytest.raises(PermanentDeliveryError) as error:
        harness.sync_members(ANA)
    assert wrong_secret not in str(error.value) + caplog.text
    assert (len(harness.server.requests), harness.states) == (1, {})


@pytest.mark.parametrize(
    ("type_", "count"), [("webhook", 250), ("meta", 10_001), ("google", 10_001), ("klaviyo", 10_001)]
)
@pytest.mark.slow
def test_transfer_respects_batch_size_limits(create_harness, type_, count):
    harness = create_harness(type_)
    members = [(f"p{n}", f"person{n}@moss.org") for n in range(count)]
    harness.sync_members(*members)
    assert harness.server.list_members() == harness.encode_members(*members)
    harness.sync_members()
    assert harness.server.list_members() == set()


def test_meta_flagged_audience_blocks_removals_until_cleared(create_harness):
    harness = create_harness("meta")
    harness.sync_until_final(ANA)
    harness.server.queue_faults((400, {"error": {"code": 100, "error_subcode": 1713230}}))
    with pytest.raises(PermanentDeliveryError, match="flagged"):
        harness.sync_members()
    assert harness.states == {"blocked": 1}
    harness.sync_members()
    assert (harness.server.list_members(), harness.states) == (set(), {})


def test_meta_long_throttle_is_deferred_to_next_sync(create_harness):
    harness = create_harness("meta")
    usage = {"X-Business-Use-Case-Usage": '{"7": [{"estimated_time_to_regain_access": 19}]}'}
    harness.server.queue_faults((400, {"error": {"code": 17}}, usage))
    with pytest.raises(DeliveryError, match="1140 s"):
        harness.sync_members(ANA)
    assert len(harness.server.requests) == 1


def test_google_refreshes_token_and_renews_members_before_expiry(create_harness):
    harness = create_harness("google")
    harness.sync_until_final(ANA)
    harness.server.tokens.clear()
    harness.server.stored_values.clear()
    harness.sync_members(ANA, hours_later=24 * 500)
    assert harness.server.list_members() == harness.encode_members(ANA)


def test_google_hashes_gmail_variants_identically(create_harness):
    harness = create_harness("google")
    harness.sync_until_final(("p1", "a.na@gmail.com"), ("p2", "ana+shop@gmail.com"))
    harness.sync_until_final(("p2", "ana+shop@gmail.com"))
    assert harness.server.list_members() == {hash_text("ana@gmail.com")}


@pytest.mark.parametrize(("job_status", "state"), [("FAILED", "rejected"), ("PARTIAL_SUCCESS", "accepted")])
def test_google_confirms_only_full_success(create_harness, job_status, state):
    harness = create_harness("google")
    harness.sync_until_final(ANA)
    harness.server.job_status = job_status
    harness.sync_members(("p3", "cy@moss.org"))
    assert harness.sync_members(("p3", "cy@moss.org"), hours_later=1).notes == [
        f"Google reports {job_status}: 1 INTERNAL_ERROR."
    ]
    assert harness.states[state] == 1 and len(harness.ledger.entries) == 2
    harness.server.job_status = "SUCCESS"
    harness.sync_until_final()
    assert (harness.server.list_members(), harness.states) == (set(), {})


def test_klaviyo_removes_by_remote_id_after_address_change(create_harness):
    harness = create_harness("klaviyo")
    harness.sync_members(ANA)
    harness.server.ids.clear()
    harness.sync_members()
    assert harness.server.list_members() == set()


def test_klaviyo_rejects_rows_that_fail_in_job(create_harness):
    harness = create_harness("klaviyo")
    members = [(f"p{n}", f"person{n}@moss.org") for n in range(6)]
    harness.server.failing_values = harness.encode_members(*members[1:])
    for email in harness.server.failing_values:
        harness.server.upsert_profile({"email": email})
    harness.sync_members(*members)
    assert harness.states == {"confirmed": 1, "rejected": 5}


@pytest.mark.slow
def test_klaviyo_respects_job_and_profile_size_limits(create_harness):
    harness = create_harness("klaviyo")
    members = [(f"p{n}", f"person{n}@moss.org", None, f'{{"note":"{"x" * 90_000}"}}') for n in range(60)]
    harness.sync_members(*members, ("big", "big@moss.org", None, f'{{"note":"{"x" * 100_000}"}}'))
    assert (harness.server.list_members(), harness.states) == (
        harness.encode_members(*members),
        {"confirmed": 60, "rejected": 1},
    )


@for_each_destination_type
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
def test_transfer_converges_after_random_changes_faults_and_kills(create_harness, type_, seed, monkeypatch):
    harness, rng = create_harness(type_), random.Random(seed)
    emails = [None, "a.b@gmail.com", "ab@gmail.com", *(f"person{n}@moss.org" for n in range(8))]
    phones = [None, None, *(f"+1415867221{n}" for n in range(4))]
    for limit in ("add_batch_size", "remove_batch_size"):
        monkeypatch.setattr(type(harness.adapter), limit, 3)
    faults = [None] * 8 + ["throttle", "error", "error after apply", "disconnect"]
    server_rng, kill_rate = random.Random(seed), 0.1
    harness.server.get_fault = lambda request: server_rng.choice(faults)
    harness.server.defers_jobs = True

    def kill_randomly(_):
        if rng.random() < kill_rate:
            raise SimulatedKill

    harness.client.event_hooks = {"request": [kill_randomly], "response": [kill_randomly]}
    audience = {}
    for _ in range(30 if seed else 8):
        for profile in rng.sample(range(10), 3):
            audience[f"p{profile}"] = rng.choice(
                [(None, None), *[(rng.choice(emails), rng.choice(phones))] * 3]
            )
        members = [(profile, *addresses) for profile, addresses in audience.items() if any(addresses)]
        with contextlib.suppress(DeliveryError, SimulatedKill):
            harness.sync_members(*members, hours_later=rng.choice([0, 0.6]), compact=rng.random() < 0.5)
        # Jobs are delayed and reordered, but within the vendors' documented limits.
        if rng.random() < 0.5 or type_ == "klaviyo":
            harness.server.run_jobs()

    kill_rate = 0
    harness.server.queue_faults()
    harness.server.run_jobs()
    harness.sync_until_final(*members)
    assert harness.server.list_members() == harness.encode_members(*members)
    entries = harness.ledger.entries
    assert sorted(entries.select("profile_id", "email", "phone").rows()) == sorted(members)
    assert (
        set(pl.concat([entries["sent_email"], entries["sent_phone"]]).drop_nulls())
        == harness.server.list_members()
    )
    assert set(harness.states) == {"accepted" if type_ == "meta" else "confirmed"}
    if type_ == "webhook":
        assert sorted(tuple(member.values())[:3] for member in harness.server.members.values()) == sorted(
            members
        )
