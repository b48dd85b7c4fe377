"""The kinds of edge along which one record can affect how another is resolved.

A scope is correct only if no edge leaves it. An incremental run or a dry run follows the edges from its
changes into the store, and a partitioned run shuffles by them to keep both ends in one partition. Both take
the join keys from this module: two rows have an edge if their keys are equal.

| Edge kind           | Join key                  | Why the ends affect each other                          |
|---------------------|---------------------------|---------------------------------------------------------|
| Identifier          | `iter_identifier_keys`    | A deterministic link, unless the value is shared        |
| Must-link           | `list_must_link_keys`     | An operator merged them                                 |
| Record key          | RECORD_KEY_COLUMNS        | Only one version of a record is current                 |
| Probabilistic match | The model's blocking keys | The model scores them as a possible match               |
| Former profile      | `list_former_profile_keys`| Only one profile can keep the id                        |
| Adopted id          | `list_adopted_id_keys`    | Only one profile can adopt the id                       |
| Namesake            | `list_namesake_keys`      | A shared value still links records with the same name   |
| Successor           | `list_successor_keys`     | A new row inherits the id of the removed row it rewrites|

Stored components are closed under the first five kinds (`label_stored_components`), so an incremental run
loads whole components. It looks adopted ids up in the store, and finds the last two kinds by identifier.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from idr_platform.core.columns import ADOPTED_ID_COLUMN
from idr_platform.core.factorisation import IntArray
from idr_platform.resolution.cluster.components import merge_labels
from idr_platform.resolution.link.observed import build_link_key_expression, iter_identifier_values
from idr_platform.settings import Settings
from idr_platform.store.decision_subjects import RecordKey
from idr_platform.store.row_selection import build_record_key_frame

IDENTIFIER_KEY_COLUMNS = {"signature": pl.UInt32(), "type": pl.Categorical(), "key": pl.String()}


def iter_identifier_keys(signatures: pl.DataFrame, settings: Settings) -> Iterator[pl.DataFrame]:
    """Yield a frame with IDENTIFIER_KEY_COLUMNS for each identifier column of normalised `signatures`."""
    for _, values in iter_identifier_values(signatures):
        yield values.select("signature", "type", build_link_key_expression(settings))


def list_must_link_keys(merges: Sequence[tuple[RecordKey, RecordKey]]) -> pl.DataFrame:
    """Return source, record_id and `key` for both records of each pair in `merges`."""
    records = build_record_key_frame(record_key for pair in merges for record_key in pair)
    pair_index = pl.int_range(pl.len()) // 2
    return records.with_columns(key=pair_index.hash())


def list_former_profile_keys(records: pl.DataFrame) -> pl.DataFrame:
    """Return signature and `key` for each distinct signature and non-null profile_id in `records`."""
    pairs = records.select("signature", "profile_id").drop_nulls().unique()
    return pairs.select("signature", key=pl.col("profile_id").hash())


def list_adopted_id_keys(signatures: pl.DataFrame) -> pl.DataFrame:
    """Return signature and `key` for each of the normalised `signatures` that has an id to adopt."""
    if ADOPTED_ID_COLUMN not in signatures.columns:
        return pl.DataFrame(schema={"signature": pl.UInt32, "key": pl.UInt64})
    return signatures.drop_nulls(ADOPTED_ID_COLUMN).select("signature", key=pl.col(ADOPTED_ID_COLUMN).hash())


def list_namesake_keys(members: pl.DataFrame) -> pl.DataFrame:
    """Return node and `key` for the named `members` (node, key, given_key, family_key) of shared values."""
    named = members.drop_nulls(["given_key", "family_key"])
    return named.select("node", key=pl.struct("key", "given_key", "family_key").hash())


def list_successor_keys(members: pl.DataFrame) -> pl.DataFrame:
    """Return node and `key` for the `members` that have the shared value and given name of a removed row.

    `members` has the columns node, key, given_key and was_removed.
    """
    keys = members.select("node", "was_removed", key=pl.struct("key", "given_key").hash())
    return keys.filter(pl.col("was_removed").any().over("key")).drop("was_removed")


def label_stored_components(
    link_components: IntArray, matches: pl.DataFrame, records: pl.DataFrame, duplicate_versions: pl.DataFrame
) -> IntArray:
    """Return the label of the component under which each signature is stored.

    `link_components` covers the identifier and must-link edges. This adds the edges in `matches` (left and
    right signatures, of any status) and `duplicate_versions` (row and other: indices into `records`).
    """
    record_signatures = records["signature"].to_numpy()
    left = [matches["left"].to_numpy(), record_signatures[duplicate_versions["row"].to_numpy()]]
    right = [matches["right"].to_numpy(), record_signatures[duplicate_versions["other"].to_numpy()]]
    return merge_labels(link_components, np.concatenate(left), np.concatenate(right))
