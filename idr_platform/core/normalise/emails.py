"""Normalises email addresses and folds provider aliases."""

import re
import unicodedata

import polars as pl

from idr_platform.core.normalise.series import apply_where, map_values
from idr_platform.core.normalise.text import clean_text

DIGEST_PATTERN = "^[0-9a-f]{64}$"
_CANONICAL_EMAIL = r"^[a-z0-9_][a-z0-9_.+-]*@(?:[a-z0-9][a-z0-9-]*\.)+[a-z]{2,}$"
_LETTERS = r"\w\u0900-\u0eff"  # Indic and Thai vowel signs are not \w
_ADDRESS = re.compile(
    rf"[{_LETTERS}.!#$%&'*+/=?^`{{|}}~-]+@(?:[{_LETTERS}][{_LETTERS}-]*\.)+"
    rf"(?:xn--[a-z0-9-]+|(?:(?![\d_])[{_LETTERS}]){{2,}})"
)
_IN_BRACKETS = re.compile("<([^<>]*@[^<>]*)>")
_NEXT_ADDRESS = re.compile(r"\s*[;,|/ ]\s*(?=[^@\s]+@)")
_MAX_LENGTH = 254

# Version 1 of the folding policy. Any change needs a new version, because it changes which records link.
_DOMAIN_ALIASES = {"@googlemail.com": "@gmail.com", "@me.com": "@icloud.com", "@mac.com": "@icloud.com"}
_PLUS_TAG = (
    r"^([^+]+)\+[^@]*(@(?:(?:gmail|outlook|hotmail|live|icloud|fastmail|protonmail)\.com|(?:proton|pm)\.me))$"
)


def normalise_emails(values: pl.Series) -> pl.Series:
    """Return the lower-case address or SHA-256 digest in each value, or null if there is none."""

    def normalise_irregular(subset: pl.Series) -> pl.Series:
        lower = subset.str.strip_chars(" ").str.to_lowercase()
        is_normalised = _is_canonical(lower) | lower.str.contains(DIGEST_PATTERN)
        return apply_where(
            lower, ~is_normalised, subset, lambda irregular: map_values(irregular, parse_email)
        )

    return apply_where(values, ~_is_canonical(values), values, normalise_irregular)


def _is_canonical(values: pl.Series) -> pl.Series:
    return values.str.contains(_CANONICAL_EMAIL) & (values.str.len_bytes() <= _MAX_LENGTH)


def parse_email(text: str) -> str | None:
    """Return the first address or digest in `text`, in lower case, or None if it is invalid."""
    if len(text) > 4 * _MAX_LENGTH:
        return None
    if "\uff20" in text and "@" not in text:
        # Fold a full-width address. Others are not folded, because erasure logs contain their hashes.
        text = unicodedata.normalize("NFKC", text)
    text = clean_text(text).lower()
    if bracketed := _IN_BRACKETS.search(text):
        text = bracketed[1]
    elif text.count("@") > 1:
        local, _, remainder = text.partition("@")
        text = f"{local}@{_NEXT_ADDRESS.split(remainder)[0]}"
    text = text.strip(" \"'<>()[];,").removeprefix("mailto:").rstrip(".").strip()
    is_usable = len(text) <= _MAX_LENGTH and (_ADDRESS.fullmatch(text) or re.match(DIGEST_PATTERN, text))
    return text if is_usable else None


def fold_emails(emails: pl.Expr) -> pl.Expr:
    """Map each address to its canonical mailbox, for providers known to ignore plus tags or dots."""
    # Few addresses have a tag or an alias. Nulling the others lets the regular expressions skip them.
    foldable: pl.Expr = pl.when(emails.str.contains_any(["+", *_DOMAIN_ALIASES])).then(emails)
    for alias, domain in _DOMAIN_ALIASES.items():
        foldable = foldable.str.replace(f"{re.escape(alias)}$", domain)
    emails = pl.coalesce(foldable.str.replace(_PLUS_TAG, "$1$2"), emails)
    undotted = emails.str.strip_suffix("@gmail.com").str.replace_all(".", "", literal=True) + "@gmail.com"
    return pl.when(emails.str.ends_with("@gmail.com")).then(undotted).otherwise(emails)
