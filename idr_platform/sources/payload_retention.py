"""Delete received payloads that are older than `server.keep_days` and that no run needs."""

from datetime import datetime, timedelta

from idr_platform.settings import Project
from idr_platform.settings.server import COLLECTOR_SOURCE
from idr_platform.sources.input_names import RECEIVED, build_load_key
from idr_platform.store.journal.received import Month, ReceivedRepository, list_received_months
from idr_platform.store.snapshot import Snapshot, read_manifest


def delete_expired_payloads(project: Project, now: datetime) -> int:
    """Delete one batch of payloads from each expired month, and return the number deleted.

    A month of a source expires when all of it is older than `server.keep_days`, and every retained snapshot
    has read it. Until then, a changed mapping can read its payloads again.
    """
    snapshots = read_manifest(project.directory).snapshots.values()
    first_retained_month = f"{now - timedelta(days=project.settings.server.keep_days):%Y-%m}"
    deleted_count = 0
    for source, months in list_received_months(project.directory).items():
        for month in months:
            is_read = snapshots and all(_has_read_month(snapshot, source, month) for snapshot in snapshots)
            if is_read and month.name < first_retained_month:
                deleted_count += _delete_batch(project, source, month)
    return deleted_count


def _has_read_month(snapshot: Snapshot, source: str, month: Month) -> bool:
    input_name = RECEIVED if source == COLLECTOR_SOURCE else f"{RECEIVED}-{month.name}"
    load = snapshot.state.loads.get(build_load_key(source, input_name))
    return load is not None and int(load.version_token.partition(":")[0]) >= month.last


def _delete_batch(project: Project, source: str, month: Month) -> int:
    # Check in a separate transaction, so that an already empty month does not take the write lock.
    with ReceivedRepository.open(project.directory) as received:
        if not received.read_payloads(source, month.after, month.last, limit=1):
            return 0
    with ReceivedRepository.open(project.directory) as received:
        return received.delete_batch(source, month.after, month.last)
