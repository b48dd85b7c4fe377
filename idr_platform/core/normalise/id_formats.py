"""Folds the formats in which different systems write one opaque id.

The result is a link key, not a stored value. Stored values, and the erasure hashes, opt-outs and ledger
entries that refer to them, keep the source's format.
"""

import re
import string

import polars as pl

UUID_PATTERN = "^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_UUID_LENGTH = 36
# The `_ga` cookie is a version and a domain depth, followed by the client id that Analytics exports.
_GA_COOKIE = r"^GA1\.[0-9]+(?:-[0-9]+)?\.([0-9]+\.[0-9]+)$"
_SALESFORCE_SHORT_LENGTH, _SALESFORCE_LONG_LENGTH = 15, 18


def _build_salesforce_pattern(group_index: int) -> str:
    """Return a pattern for 18-character ids whose check character for one group of five is correct.

    The check character encodes which characters of the group are capitals, lowest bit first.
    """
    alternatives = (
        "".join("[A-Z]" if bits >> index & 1 else "[0-9a-z]" for index in range(5))
        + f"[0-9A-Za-z]{{{10 - 4 * group_index}}}{check_character}"
        for bits, check_character in enumerate(string.ascii_uppercase + "012345")
    )
    return f"^[0-9A-Za-z]{{{5 * group_index}}}(?:{'|'.join(alternatives)})"


_SALESFORCE_PATTERNS = [_build_salesforce_pattern(index) for index in range(3)]


def fold_cookie_ids(ids: pl.Expr) -> pl.Expr:
    """Remove the prefix of each `_ga` cookie."""
    # Here and below, nulling the values that fail a cheap test lets the regular expressions skip them.
    return pl.when(ids.str.starts_with("GA1.")).then(ids).str.extract(_GA_COOKIE).fill_null(ids)


def fold_ids(ids: pl.Expr) -> pl.Expr:
    """Lower-case UUIDs, cut 18-character Salesforce ids to 15, and apply `fold_cookie_ids`."""
    uuids = pl.when(ids.str.len_bytes() == _UUID_LENGTH).then(ids)
    long_ids = pl.when(ids.str.len_bytes() == _SALESFORCE_LONG_LENGTH).then(ids)
    is_salesforce_id = pl.all_horizontal(long_ids.str.contains(pattern) for pattern in _SALESFORCE_PATTERNS)
    return pl.coalesce(
        pl.when(uuids.str.contains(UUID_PATTERN)).then(ids).str.to_lowercase(),
        pl.when(is_salesforce_id).then(ids).str.head(_SALESFORCE_SHORT_LENGTH),
        fold_cookie_ids(ids),
    )


def fold_cookie_id(id_: str) -> str:
    """Fold one value as `fold_cookie_ids` does, without a polars query."""
    return match[1] if (match := re.fullmatch(_GA_COOKIE, id_)) else id_


def fold_id(id_: str) -> str:
    """Fold one value as `fold_ids` does, without a polars query."""
    if re.fullmatch(UUID_PATTERN, id_):
        return id_.lower()
    if len(id_) == _SALESFORCE_LONG_LENGTH and all(re.match(each, id_) for each in _SALESFORCE_PATTERNS):
        return id_[:_SALESFORCE_SHORT_LENGTH]
    return fold_cookie_id(id_)
