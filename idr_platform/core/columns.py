"""Names and types of the columns that pipeline stages exchange.

Each source row is split in two. The *record* has the columns that vary between occurrences, such as the time.
The *signature* has the personal attributes, and is stored once however many records repeat it.
"""

from collections.abc import Iterable

import polars as pl

from idr_platform.settings.sources import ATTRIBUTE_ROLES, PERSON_ROLES

UTC_DATETIME = pl.Datetime("us", "UTC")
MICROSECONDS_PER_DAY = 86_400_000_000

RECORD_COLUMNS: dict[str, pl.DataType] = {
    "record_id": pl.String(),
    "time": UTC_DATETIME,  # the event time, or the row's last update
    "created": UTC_DATETIME,
    "event": pl.Categorical(),
    "amount": pl.Float64(),
    "refund": pl.Float64(),
    "currency": pl.Categorical(),
    "ip": pl.String(),
    "user_agent": pl.String(),
    "entity_id": pl.String(),  # the registry's organisation
}

# Raw signature columns are unnormalised text. A source has only the columns that it maps.
PERSON_COLUMNS = PERSON_ROLES
ADOPTED_ID_COLUMN = "adopted_id"  # the user's existing customer id
ID_PREFIX = "id:"  # id:email, and id:email:2 for a second column of that type
NUMBER_PREFIX = "number:"  # number:passport, a personal id number that is scored but never links
FIELD_PREFIX = "field:"  # user-defined fields
CONSENT_PREFIX = "consent:"  # per purpose: "granted", "withdrawn", or null for never given
CONSENT_TIME_PREFIX = "consent_time:"  # per purpose: when that state began, in microseconds since 1970

# The normaliser always returns these columns. Prefixed columns keep their names.
DISPLAY_COLUMNS: dict[str, pl.DataType] = {
    name: pl.Date() if name == "date_of_birth" else pl.String()
    for name in ATTRIBUTE_ROLES
    if name not in ("full_name", "address2")
}
KEY_COLUMNS = (
    "given_key",
    "middle_key",
    "family_key",
    "suffix_key",  # "sr", "jr", "iii", ...
    "birth_key",  # YYYYMMDD, kept even if it is not a valid date, since a typo is still evidence
    "organisation_key",
    "address_key",
    "city_key",
    "postcode_key",
    # Set for signatures with a name: an email or phone that is evidence even if it is too invalid to link.
    "email_key",
    "phone_key",
    "gender_key",  # the stated gender, or else the one that a title implies
)
# An earlier value of a key, such as previous_family_key. The column exists only if its role has values.
PREVIOUS_PREFIX = "previous_"

QUARANTINE_COLUMNS: dict[str, pl.DataType] = {
    "line": pl.Int64(),
    "reason": pl.String(),
    "payload": pl.String(),
}


def format_id_column(type_: str, position: int = 1) -> str:
    """Return the name of the column for a record's identifier of `type_` at the 1-based `position`."""
    return f"{ID_PREFIX}{type_}" if position == 1 else f"{ID_PREFIX}{type_}:{position}"


def group_id_columns(columns: Iterable[str]) -> dict[str, list[str]]:
    """Group the identifier columns in `columns` by identifier type, sorted by name."""
    columns_by_type: dict[str, list[str]] = {}
    for name in sorted(filter_by_prefix(columns, ID_PREFIX)):
        columns_by_type.setdefault(name.split(":")[1], []).append(name)
    return columns_by_type


def filter_by_prefix(columns: Iterable[str], prefix: str) -> list[str]:
    return [name for name in columns if name.startswith(prefix)]
