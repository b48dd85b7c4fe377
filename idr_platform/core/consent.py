"""The states and constants of consent events. It does not import polars, because every run loads it."""

from enum import StrEnum

EVERY_PURPOSE = "*"  # the purpose of a withdrawal that applies to all purposes
ADDRESS_TYPES = ("email", "phone")  # the identifier types that are sent to destinations
RECORD_TYPE = "record"  # the `type` of a consent event whose record has no identifier


class ConsentState(StrEnum):
    """The values of the `state` column of the `consents` table."""

    GRANTED = "granted"
    WITHDRAWN = "withdrawn"
    # A grant whose row was removed from its file. It permits nothing, but it dates a repeat of the grant.
    LAPSED = "lapsed"
