"""After any batches, decisions and erasures, traits equal a plain query over the files and the keyring."""

import random
from datetime import UTC, datetime, timedelta

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner

from idr_platform.cli.main import main
from idr_platform_tests.projects import ProjectDirectory

PERSON_COUNT, STEP_COUNT = 8, 6
SETTINGS = {
    "sources": {
        "orders": {
            "path": "orders",
            "kind": "event",
            "key": "id",
            "line_items": True,
            "columns": {"email": "email", "phone": "phone", "time": "time", "amount": "total"},
            "properties": {"category": "category", "quantity": {"column": "quantity", "type": "integer"}},
        }
    },
    "gate": {"enabled": False},
    "traits": {
        "unit_count": {"from": "orders", "select": "sum(quantity)"},
        "category_count": {"from": "orders", "select": "count(DISTINCT category)"},
        "recent_bag_count": {
            "from": "orders",
            "select": "count(*)",
            "where": "category = 'bags'",
            "window_days": 30,
        },
        "is_bulk_buyer": {"select": "unit_count >= 3 * order_count"},
    },
}
# The current version of an order is its latest by time, and then by file.
PLAIN_QUERY = """
SELECT profile_id, count(DISTINCT id) AS order_count, sum(total::DOUBLE) AS lifetime_value,
    min(time::TIMESTAMPTZ) AS first_seen, max(time::TIMESTAMPTZ) AS last_seen,
    sum(TRY_CAST(quantity AS BIGINT))::BIGINT AS unit_count, count(DISTINCT category) AS category_count,
    count(*) FILTER (category = 'bags' AND time::TIMESTAMPTZ >= now() - INTERVAL 30 DAY) AS recent_bag_count,
    unit_count >= 3 * order_count AS is_bulk_buyer
FROM (
    FROM read_csv($files, all_varchar = true, filename = true)
    QUALIFY rank() OVER (PARTITION BY id ORDER BY time DESC, filename DESC) = 1
) JOIN keyring ON record_id = id
WHERE profile_id IS NOT NULL GROUP BY profile_id ORDER BY profile_id"""


def make_batch(rng):
    """Return a CSV of orders. Some are late, some replace an earlier order, and some link two people."""
    rows = []
    for order in rng.sample(range(40), 8):
        person = rng.randrange(PERSON_COUNT)
        phone = f"+1415230{rng.choice([person] * 5 + [0]):04}" if rng.random() < 0.5 else None
        time = datetime.now(UTC) - timedelta(days=rng.randrange(60), hours=12)
        rows += [
            {
                "id": f"o{order}",
                "email": f"buyer{person}@fernhill.org",
                "phone": phone,
                "time": time.replace(microsecond=1).isoformat(),
                "total": None if line else rng.randrange(1, 200),
                "category": rng.choice(["bags", "shoes", None]),
                "quantity": rng.choice(["1", "2", "5", "few", None]),
            }
            for line in range(rng.randint(1, 3))
        ]
    return pl.DataFrame(rows).write_csv()


def apply_random_decision(shop, rng, step):
    profiles = shop.read_profiles()
    left, right = rng.sample(profiles, 2)
    largest = max(profiles, key=len)
    commands = [("merge", left[0], right[0]), ("split", largest[0], largest[-1]), ("retract", left[0])]
    # A split of two records with equal identifiers is refused, which leaves the profiles unchanged.
    CliRunner().invoke(main, commands[step % 3], env={"IDR_CONFIG": str(shop.config)}, catch_exceptions=False)


@pytest.mark.parametrize("seed", range(4))
def test_traits_equal_a_plain_query(tmp_path, seed):
    rng, shop = random.Random(seed), ProjectDirectory(tmp_path, {}, SETTINGS)

    def check_traits():
        connection = duckdb.connect().execute("SET TimeZone = 'UTC'")
        connection.register("keyring", shop.read_table("keyring"))
        expected = connection.sql(PLAIN_QUERY, params={"files": str(tmp_path / "orders/*.csv")}).pl()
        assert expected.height and shop.read_table("traits").to_dicts() == expected.to_dicts()

    for step in range(STEP_COUNT):
        shop.write_files({f"orders/{step}.csv": make_batch(rng)}).run_pipeline()
        check_traits()
        apply_random_decision(shop, rng, step)
        shop.run_pipeline()
        check_traits()
    assert shop.read_table("decisions").height >= 3
    shop.run_cli("erase", shop.read_profiles()[0][0], "--yes")
    check_traits()
