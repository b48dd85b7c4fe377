"""Splits a cell that lists several email addresses or phone numbers."""

import re
from functools import partial

import polars as pl

from idr_platform.core.normalise.series import make_null_series, map_values

# The default `limit` of a profile. A longer list is a distribution list, and only its first value is used.
MAX_VALUES_PER_CELL = 5
MAX_CELL_LENGTH = 2_000
_IS_LIST = {"email": "@.*@", "phone": r"[0-9][^0-9]*(?:[;,|/\n]|:::)(?:[^0-9]*[0-9]){7}"}
_EMAIL = re.compile(r'[^\s;,|/:<>"\[\]]+@[^\s;,|/:<>"\[\]]+')
# A slash also follows an area code, as in `030/1234567`, so it separates only after seven digits.
_PHONE_SEPARATOR = re.compile(r"[;,|\n]|:::")
_SLASHED_PHONE = re.compile(r"(?:[^0-9]*[0-9]){7}[^/]*")
_NOT_A_CONTACT = re.compile(r"(?i)^\D*\b(?:fax|ext|pin|code)\b")


def split_contact_lists(type_: str, cells: pl.Series) -> list[pl.Series]:
    """Return the values of each of `cells`, unnormalised, as one Series per position.

    `type_` is "email" or "phone". A cell that is not a list is unchanged, in the first Series.
    """
    indices = cells.str.contains(f"(?s){_IS_LIST[type_]}").arg_true()
    if indices.is_empty():
        return [cells]
    lists = map_values(cells.gather(indices), partial(_join_values, type_)).str.split("\0")
    return [
        (make_null_series(len(cells)) if position else cells.clone()).scatter(indices, values)
        for position in range(MAX_VALUES_PER_CELL)
        if (values := lists.list.get(position, null_on_oob=True)).count()
    ]


def _join_values(type_: str, cell: str) -> str:
    if len(cell) > MAX_CELL_LENGTH:
        return cell
    values = _EMAIL.findall(cell) if type_ == "email" else _list_phones(cell)
    values = list(dict.fromkeys(values))
    return "\0".join(values) if 1 < len(values) <= MAX_VALUES_PER_CELL else cell


def _list_phones(cell: str) -> list[str]:
    phones = [
        phone.strip(" /") for part in _PHONE_SEPARATOR.split(cell) for phone in _SLASHED_PHONE.findall(part)
    ]
    return phones[:1] + [phone for phone in phones[1:] if not _NOT_A_CONTACT.search(phone)]
