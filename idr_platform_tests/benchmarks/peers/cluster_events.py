"""cluster_events.py DIRECTORY OUTPUT: an event-to-cluster table by DuckDB and Splink, with no guards.

Identifiers become 64-bit hashes first, since Splink clusters integers much faster than text.
"""

import sys

import duckdb
from splink import DuckDBAPI
from splink.clustering import cluster_pairwise_predictions_at_threshold

# Every event has an anonymous id, so an edge from it to each other identifier is enough.
OTHER_IDENTIFIERS = ("user_id", "device_id", "email", "phone")


def hash_node_sql(column):
    return f"CASE WHEN {column} IS NOT NULL THEN hash('{column}', {column}) END"


def main(directory, output_path):
    connection = duckdb.connect(config={"preserve_insertion_order": False})
    connection.read_parquet(f"{directory}/*.parquet").create_view("events")
    others = ", ".join(f"{hash_node_sql(column)} AS {column}" for column in OTHER_IDENTIFIERS)
    connection.execute(f"""
        CREATE TABLE combinations AS
            SELECT DISTINCT {hash_node_sql("anonymous_id")} AS anchor, {others} FROM events;
        CREATE TABLE edges AS
            SELECT DISTINCT anchor AS node_l, node_r
            FROM (UNPIVOT combinations ON {", ".join(OTHER_IDENTIFIERS)} INTO NAME type VALUE node_r);
        CREATE TABLE nodes AS SELECT anchor AS node FROM combinations UNION SELECT node_r FROM edges;
    """)
    api = DuckDBAPI(connection)
    clusters = cluster_pairwise_predictions_at_threshold(
        api.register("nodes"), api.register("edges"), api, node_id_column_name="node"
    )
    connection.sql(f"""
        SELECT event_id AS record_id, cluster_id AS profile_id
        FROM events JOIN {clusters.physical_name} ON node = {hash_node_sql("anonymous_id")}
    """).write_parquet(output_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
