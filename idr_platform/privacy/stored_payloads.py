"""Searches the raw payloads that a store keeps: quarantined rows, and what was received over HTTP."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from idr_platform.pipeline.suppression.matcher import SuppressionMatcher
from idr_platform.pipeline.suppression.payload_search import (
    classify_candidates,
    match_payloads,
    match_quarantine,
)
from idr_platform.store.journal.received import ReceivedRepository, list_received_months
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

BATCH_SIZE = 100_000
RECEIVED_FILE = "received"  # the file name that is shown for payloads in the journal
PAYLOAD_COLUMNS = {
    "source": pl.String(),
    "file": pl.String(),
    "line": pl.Int64(),  # for a received payload, its position in the journal
    "payload": pl.String(),
    "candidate_reason": pl.String(),  # null for a payload that is the subject's
}
IS_MATCH = pl.col("candidate_reason").is_null()


def read_quarantine(snapshots: list[Snapshot]) -> pl.DataFrame:
    """Return the distinct quarantined rows: source, file, line, record_id, reason and payload."""
    columns = ("source", "file", "line", "record_id", "reason", "payload")
    scans = [snapshot.scan_table(Table.QUARANTINE).select(columns) for snapshot in snapshots]
    return pl.concat(scans).unique(["source", "file", "line", "payload"], maintain_order=True).collect()


def search_quarantine(snapshots: list[Snapshot], matcher: SuppressionMatcher) -> pl.DataFrame:
    """Return the quarantined rows that are matches or candidates, with PAYLOAD_COLUMNS and reason."""
    rows = read_quarantine(snapshots)
    rows = _select_results(rows, match_quarantine(matcher, rows), matcher)
    return rows.select(*PAYLOAD_COLUMNS, "reason").sort("source", "file", "line")


def search_received_payloads(
    directory: Path, matcher: SuppressionMatcher, *, with_candidates: bool = True
) -> pl.DataFrame:
    """Return the journal's payloads that are matches or candidates, with PAYLOAD_COLUMNS."""
    frames = [pl.DataFrame(schema=PAYLOAD_COLUMNS)]
    for source, rows in iter_received_batches(directory):
        is_match, is_searchable = match_payloads(matcher, source, rows["payload"])
        is_relevant = is_match | is_searchable if with_candidates else is_match
        results = _select_results(rows.filter(is_relevant), is_match.filter(is_relevant), matcher)
        results = results.with_columns(source=pl.lit(source), file=pl.lit(RECEIVED_FILE))
        frames.append(results.select(list(PAYLOAD_COLUMNS)))
    return pl.concat(frames)


def _select_results(rows: pl.DataFrame, is_match: pl.Series, matcher: SuppressionMatcher) -> pl.DataFrame:
    """Keep the matches and the candidates among `rows` (payload), and add the column candidate_reason."""
    others = rows.filter(~is_match)
    candidates = others.with_columns(candidate_reason=classify_candidates(matcher, others["payload"]))
    return pl.concat([rows.filter(is_match), candidates.drop_nulls("candidate_reason")], how="diagonal")


def iter_received_batches(directory: Path) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each source's name with batches of its payloads, which have the columns line and payload."""
    for source, months in list_received_months(directory).items():
        after = 0
        while True:
            with ReceivedRepository.open(directory) as repository:
                rows = repository.read_payloads(source, after, months[-1].last, BATCH_SIZE)
            if not rows:
                break
            after = rows[-1][0]
            yield source, pl.DataFrame(rows, {"line": pl.Int64, "payload": pl.String}, orient="row")
