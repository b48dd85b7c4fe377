import random
from datetime import UTC, datetime

import polars as pl
import pytest

from idr_platform.core.columns import UTC_DATETIME
from idr_platform.core.consent_columns import CONSENT_EVENT_COLUMNS
from idr_platform.sync.consent.suppression import compute_suppression
from idr_platform.sync.members import select_members

NOW = datetime(2026, 2, 1, tzinfo=UTC)


def generate_consent_events(rng):
    rows = []
    for record in range(40):
        state = rng.choice(["granted"] * 4 + ["withdrawn"])
        time = rng.choice([None, *(datetime(2026, 1, day, tzinfo=UTC) for day in range(1, 6))])
        values = {
            "email": f"p{rng.randrange(25)}@moss.org",
            "phone": f"+1415867{rng.randrange(15)}",
            "user_id": f"u{rng.randrange(25)}",
        }
        for type_ in rng.sample(sorted(values), rng.randint(1, 3)):
            rows.append(("news", type_, values[type_], state, time, "crm", str(record)))
    return pl.DataFrame(
        rows, schema=CONSENT_EVENT_COLUMNS | {"source": pl.String, "time": UTC_DATETIME}, orient="row"
    )


def evaluate_consent(events, profile_ids):
    """Return the members, and the ids of the records whose profile is suppressed."""
    assigned = events.with_columns(profile_id=pl.col("record_id").replace_strict(profile_ids))
    assigned = assigned.with_columns(signature=pl.col("record_id").cast(pl.Int64))
    memberships = assigned.select("signature", "profile_id").unique()
    keyring = assigned.select("source", "record_id", "profile_id").unique()
    withdrawals, grants = events.filter(state="withdrawn"), assigned.filter(state="granted")
    suppression = compute_suppression(
        withdrawals, grants.lazy(), keyring.lazy(), assigned.lazy(), login_types=["user_id"], now=NOW
    )
    null_columns = dict.fromkeys(["email", "phone", "fields"], pl.lit(None, pl.String))
    selected = keyring.select("profile_id", **null_columns).unique()
    members = select_members(selected, memberships.lazy(), grants.lazy(), suppression, ["email", "phone"])
    return members, set(keyring.filter(suppression.is_profile_suppressed())["record_id"])


@pytest.mark.parametrize("seed", range(5))
def test_merge_never_widens_consent(seed):
    rng = random.Random(seed)
    events = generate_consent_events(rng)
    separate = {str(record): f"p{record}" for record in range(40)}
    merged = {record: f"p{rng.randrange(20)}" for record in separate}
    members_separate, suppressed_separate = evaluate_consent(events, separate)
    members, suppressed = evaluate_consent(events, merged)

    sent = {*members["email"], *members["phone"]} - {None}
    assert sent and sent <= {*members_separate["email"], *members_separate["phone"]}
    assert suppressed_separate <= suppressed
    assert not {merged[record] for record in suppressed_separate} & set(members["profile_id"])
    for value in sent:
        grants, withdrawals = (events.filter(value=value, state=s)["time"] for s in ("granted", "withdrawn"))
        assert len(grants) and all(time and grants.max() > time for time in withdrawals)
    shuffled = events.sample(fraction=1, shuffle=True, seed=seed)
    assert sorted(evaluate_consent(shuffled, merged)[0].rows()) == sorted(members.rows())
