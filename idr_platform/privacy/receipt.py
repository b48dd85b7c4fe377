"""The receipt of an erasure: what the operator must still delete upstream or review."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path

from idr_platform.core.atomic_files import write_atomically
from idr_platform.privacy.candidates import Candidate
from idr_platform.privacy.related_profiles import RelatedProfile
from idr_platform.store.erasure_log import Erasure
from idr_platform.store.journal.erasures import ErasureProgress


@dataclass(frozen=True)
class UpstreamFile:
    source: str
    file: str
    record_ids: list[str]


@dataclass(frozen=True)
class QuarantinedRow:
    source: str
    file: str
    line: int


@dataclass(frozen=True)
class ErasureReceipt:
    """The field names are the keys of the receipt file."""

    brand: str
    erasure: str
    time: str
    profile_ids: list[str] = field(default_factory=list)
    upstream: list[UpstreamFile] = field(default_factory=list)
    destinations: list[str] = field(default_factory=list)
    quarantined_rows: list[QuarantinedRow] = field(default_factory=list)
    related_profiles: list[RelatedProfile] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    already_erased: bool = False  # an earlier command did the erasure, and its details are no longer stored

    @classmethod
    def from_progress(
        cls, brand: str, erasure: Erasure, progress: ErasureProgress, destinations: list[str]
    ) -> ErasureReceipt:
        upstream = [
            UpstreamFile(source, file, [record_id for _, _, record_id in rows])
            for (source, file), rows in groupby(sorted(progress.upstream), key=lambda row: row[:2])
        ]
        return cls(
            brand,
            erasure.id,
            erasure.time,
            profile_ids=sorted(progress.profile_ids),
            upstream=upstream,
            destinations=destinations,
            quarantined_rows=[QuarantinedRow(*row) for row in sorted(progress.quarantined_rows)],
            related_profiles=[RelatedProfile(*row) for row in sorted(progress.related_profiles)],
            already_erased=progress == ErasureProgress(),
        )


def write_receipts(path: Path, receipts: Sequence[ErasureReceipt]) -> None:
    """Replace `path` atomically with `receipts` as JSON.

    If the file already has the receipt of an erasure that is `already_erased`, that receipt is kept, because
    it cannot be produced again.
    """
    existing = {}
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):  # not a receipt file
        existing = {entry["erasure"]: entry for entry in json.loads(path.read_bytes())}
    entries = [
        existing[receipt.erasure]
        if receipt.already_erased and receipt.erasure in existing
        else asdict(receipt)
        for receipt in receipts
    ]
    write_atomically(path, json.dumps(entries, indent=2, ensure_ascii=False) + "\n")
