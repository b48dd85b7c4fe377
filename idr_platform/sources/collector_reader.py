"""Read the collector's events from the journal."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from idr_platform.settings import Project
from idr_platform.settings.server import COLLECTOR_SOURCE
from idr_platform.sources.file_reader import read_events
from idr_platform.sources.input_names import RECEIVED
from idr_platform.sources.row_mapping import Batch, concat_batches
from idr_platform.store.journal.received import ReceivedRepository
from idr_platform.store.snapshot import read_newest_snapshot
from idr_platform.store.tables import Table

EVENTS_PER_BATCH = 50_000  # limits the number of full payloads in memory


def read_collector_events(project: Project, after: int, last: int) -> Batch:
    """Return the events at journal positions above `after`, up to and including `last`.

    The `line` of a quarantined event is its position.
    """
    source = project.settings.sources[COLLECTOR_SOURCE]
    batches = [read_events([], source)]
    for payloads in _read_lines(project, after, last):
        positions, lines = zip(*payloads, strict=True)
        batch = read_events(lines, source)
        quarantine = batch.quarantine.with_columns(
            line=pl.Series(positions).gather(batch.quarantine["line"] - 1)
        )
        batches.append(replace(batch, quarantine=quarantine))
    return concat_batches(batches)


def _read_lines(project: Project, after: int, last: int) -> Iterator[list[tuple[int, str]]]:
    if not after and (quarantined := _read_pruned_quarantine(project, last)):
        yield quarantined
    while payloads := _read_payloads(project, after, last, EVENTS_PER_BATCH):
        yield payloads
        after = payloads[-1][0]


def _read_payloads(project: Project, after: int, last: int, limit: int) -> list[tuple[int, str]]:
    with ReceivedRepository.open(project.directory) as received:
        return received.read_payloads(COLLECTOR_SOURCE, after, last, limit)


def _read_pruned_quarantine(project: Project, last: int) -> list[tuple[int, str]]:
    """Return the quarantined events that the journal no longer has, so that a new mapping can retry them."""
    snapshot = read_newest_snapshot(project.directory)
    if snapshot is None:
        return []
    [(first_position, _)] = _read_payloads(project, 0, last, 1) or [(last + 1, "")]
    quarantine = snapshot.scan_table(Table.QUARANTINE).filter(
        pl.col("line") < first_position, source=COLLECTOR_SOURCE, file=RECEIVED
    )
    return quarantine.select("line", "payload").drop_nulls().collect().rows()
