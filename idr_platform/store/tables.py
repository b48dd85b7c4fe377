"""The names of the tables that a snapshot stores."""

from enum import StrEnum, auto

type TableFiles = dict[str, int]  # row count by file name, oldest file first

NO_COMPONENT = 2**32 - 1  # the component number of rows that `Table.SUPERSEDED` can never supersede


class Table(StrEnum):
    """A stored table. The values are persisted in the manifest and in file names."""

    RECORDS = auto()  # one row per version of a source record
    SIGNATURES = auto()  # each distinct combination of raw attribute values
    MEMBERSHIPS = "holdings"  # the profile membership of each signature
    LINKS = auto()  # the normalised identifiers of each signature
    CONFLICTS = auto()  # links that a guard refused
    SCORED_PAIRS = "guesses"  # scored pairs of the probabilistic matcher
    MATCH_RECORDS = "people"  # the input records of the probabilistic matcher
    MODEL = auto()  # the matching model, as one JSON value
    SHARED_VALUES = auto()  # high-cardinality identifier values
    PROFILES = auto()
    PROFILE_CHANGES = auto()
    RECORD_CHANGES = auto()  # the state of a record before each run that changed it
    RUN_TIMES = auto()  # the time of each run, and the versions of the inputs that it read
    TOMBSTONES = auto()
    GOLDEN_RECORD = auto()
    GOLDEN_ORIGINS = auto()
    FIELD_CONFLICTS = auto()
    HOUSEHOLD_KEYS = "homes"  # the address and surname of each profile, from which households are derived
    REVENUE = auto()
    CONSENTS = auto()
    QUARANTINE = auto()
    SUPERSEDED = "retired"  # superseded components, whose rows are still in the files but are no longer live
