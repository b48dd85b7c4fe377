"""Enums for the lifecycle of a profile id. The values are stored, and are public."""

from enum import StrEnum


class ProfileChange(StrEnum):
    """The `change` column of the `profile_changes` table."""

    CREATED = "created"
    MERGED = "merged"
    SPLIT = "split"
    EMPTIED = "emptied"


class ChangeEvidence(StrEnum):
    """The `evidence` column of `profile_changes`. A split that a guard caused has a RefusalReason instead."""

    NEW_RECORD = "new_record"
    DECISION = "decision"
    DETERMINISTIC_LINK = "observed"
    PROBABILISTIC_LINK = "guessed"
    REASSIGNED = "reassigned"
    LINK_GONE = "link_gone"
    RECORDS_GONE = "records_gone"


class TombstoneReason(StrEnum):
    """The `reason` column of the `tombstones` table."""

    MERGED = "merged"
    EMPTIED = "emptied"
    ERASED = "erased"  # the tombstone keeps only its id and serial
