"""Scores the product and its peers with the same metric, implemented independently of the product."""

import polars as pl

from idr_platform_tests.benchmarks.harness.timing import build_idr_command, time_process


def read_keyring(project):
    time_process(build_idr_command("export", "keyring", "--out", "keyring.parquet"), project)
    return pl.read_parquet(project / "keyring.parquet").cast(pl.String)


def score_pairs(keyring, truth):
    """Return pairwise precision, recall and F1. A record without a profile is a singleton.

    `keyring` has the columns source, record_id and profile_id; `truth` has source, record_id and entity_id.
    """
    labelled = truth.join(keyring, on=["source", "record_id"], how="left", validate="1:1")

    def count_pairs(*columns):
        sizes = labelled.drop_nulls(columns).group_by(columns).len()["len"].cast(pl.Int64)
        return (sizes * (sizes - 1) // 2).sum()

    true_positives = count_pairs("profile_id", "entity_id")
    predicted, actual = count_pairs("profile_id"), count_pairs("entity_id")
    return (
        true_positives / max(predicted, 1),
        true_positives / max(actual, 1),
        2 * true_positives / max(predicted + actual, 1),
    )
