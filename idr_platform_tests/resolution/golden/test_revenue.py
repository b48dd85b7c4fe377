from datetime import UTC, datetime

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from idr_platform.core.columns import RECORD_COLUMNS
from idr_platform.core.schemas.golden import Revenue
from idr_platform.resolution.golden.revenue import compute_revenue

SCHEMA = RECORD_COLUMNS | {
    "profile": pl.UInt32,
    "source": pl.Categorical,
    "order": pl.String,
    "eu": pl.String,
}


def make_date(day):
    return datetime(2026, 1, day, tzinfo=UTC)


def compute_checked_revenue(*rows):
    records = pl.DataFrame([{"profile": 0, "source": "shop"} | row for row in rows], schema=SCHEMA)
    records = records.with_row_index("signature").with_columns(profile_id=pl.format("p{}", "profile"))
    normalised = records.select(pl.col("order").alias("id:order_id"), pl.col("eu").alias("id:eu_order_id"))
    components = np.zeros(records.height, np.int32)
    result = compute_revenue(records, normalised, components)
    assert_frame_equal(result, compute_revenue(records.reverse(), normalised, components), check_exact=True)
    Revenue.validate(result.drop("profile"))
    return result


def compute_totals(*rows):
    return compute_checked_revenue(*rows).select("currency", "orders", "revenue").rows()


def test_revenue_counts_order_in_two_sources_once():
    result = compute_checked_revenue(
        {"order": "1", "amount": 0.1, "currency": "USD", "time": make_date(2)},
        {"order": "1", "amount": 0.1, "source": "web", "time": make_date(3)},
        {"order": "2", "amount": 0.2, "currency": "USD", "time": make_date(5)},
        {"order": "3", "amount": 7, "currency": "EUR", "time": make_date(6)},
        {"order": "4", "amount": 9, "profile": None},
    )
    assert result.rows() == [
        (0, "p0", "EUR", 1, 7, make_date(6), make_date(6)),
        (0, "p0", "USD", 2, 0.3, make_date(2), make_date(5)),
    ]


def test_revenue_subtracts_refund_in_two_sources_once():
    assert compute_totals(
        {"order": "1", "amount": 100, "refund": 30, "currency": "USD"},
        {"order": "1", "amount": 100, "source": "web"},
        {"order": "1", "refund": 10, "source": "web"},
        {"order": "1", "refund": 20, "source": "web"},
    ) == [("USD", 1, 70)]


def test_refund_event_without_amount_reverses_order():
    assert compute_totals(
        {"order": "1", "amount": 100}, {"order": "1", "event": "Order Refunded"}, {"order": "2", "amount": 5}
    ) == [(None, 2, 5)]


def test_revenue_uses_newest_amount_of_edited_order():
    assert compute_totals(
        {"order": "1", "amount": 100, "time": make_date(1)},
        {"order": "1", "amount": 80, "time": make_date(2)},
    ) == [(None, 1, 80)]


def test_revenue_sums_rows_without_order_id():
    assert compute_totals({"amount": 20}, {"amount": 20}, {"amount": -5}) == [(None, 2, 35)]


def test_order_in_two_profiles_counts_for_earliest():
    result = compute_checked_revenue(
        {"order": "1", "amount": 100, "time": make_date(1)},
        {"order": "1", "amount": 100, "time": make_date(2), "source": "web", "profile": 1},
        {"order": "1", "refund": 10, "time": make_date(3), "source": "web", "profile": 1},
        {"order": "1", "amount": 55, "time": make_date(4), "source": "outlet", "profile": 2},
        {"order": "1", "refund": 5, "time": make_date(5), "source": "outlet", "profile": 2},
    )
    assert result.select("profile_id", "orders", "revenue").rows() == [("p0", 1, 90), ("p2", 1, 50)]


def test_order_ids_of_different_types_do_not_collide():
    assert compute_totals(
        {"order": "1", "amount": 10}, {"eu": "1", "amount": 10}, {"eu": "1", "amount": 10, "source": "web"}
    ) == [(None, 2, 20)]


def test_revenue_is_empty_without_amounts():
    assert compute_totals({"event": "Page Viewed"}) == []
