"""Why a row is in quarantine. Imports no heavy library."""

from enum import StrEnum, auto


class QuarantineReason(StrEnum):
    """The values of the `reason` column of the `quarantine` table."""

    # The row cannot be parsed, or is not data.
    TOO_FEW_FIELDS = auto()
    TOO_MANY_FIELDS = auto()
    UNCLOSED_QUOTE = auto()
    REPEATED_HEADER = auto()
    SUBHEADER = auto()
    FOOTER = auto()
    BAD_ENCODING = auto()
    INVALID_JSON = auto()
    NOT_AN_OBJECT = auto()
    TOO_LARGE = auto()
    # The row lacks a required value.
    MISSING_KEY = auto()
    NO_IDENTIFIER = auto()
    UNKNOWN_BRAND = auto()
    # The registry finds no entity. All but BLOCKED_ENTITY need an operator's decision.
    NO_ENTITY = auto()
    AMBIGUOUS_ENTITY = auto()
    REDIRECT_CYCLE = auto()
    BLOCKED_ENTITY = auto()
