"""Writes the traits of the `traits` benchmark with one DuckDB query over the event files and the keyring."""

import sys

import duckdb

events, keyring, output = sys.argv[1:]
QUERY = """
SELECT *, unit_count / event_count AS units_per_event, recent_count >= 3 AS is_active FROM (
    SELECT profile_id, min(timestamp) AS first_seen, max(timestamp) AS last_seen, count(*) AS event_count,
        sum(quantity)::BIGINT AS unit_count, max(price) AS highest_price,
        mode(category) AS favourite_category, arg_max(category, timestamp) AS last_category,
        count(*) FILTER (event = 'Product Viewed') AS view_count,
        sum(price * quantity) FILTER (event = 'Checkout Started') AS checkout_value,
        count(*) FILTER (timestamp >= now() - INTERVAL 90 DAY) AS recent_count
    FROM read_parquet($events) JOIN read_parquet($keyring) ON record_id = event_id
    WHERE profile_id IS NOT NULL GROUP BY profile_id
) ORDER BY profile_id"""
duckdb.sql(QUERY, params={"events": f"{events}/*.parquet", "keyring": keyring}).to_parquet(output)
