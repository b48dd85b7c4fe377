"""Normalises organisation names."""

import re

import polars as pl

from idr_platform.core.normalise.placeholders import NULL_MARKERS
from idr_platform.core.normalise.series import apply_to_distinct
from idr_platform.core.normalise.text import clean_text_column, make_key, make_keys

_LEGAL_FORMS = (
    "inc|incorporated|llc|l l c|llp|lp|ltd|limited|corp|corporation|co|company|plc|pty|pte|pvt|gmbh|ag|kg|ug"
    "|sa|s a|sas|sarl|srl|s r l|spa|s p a|sl|s l|bv|b v|nv|n v|ab|oy|aps|a s|ltda|kk"
)
_ABBREVIATIONS = {
    "international": "intl",
    "association": "assn",
    "center": "ctr",
    "centre": "ctr",
    "department": "dept",
    "university": "univ",
    "services": "svcs",
    "manufacturing": "mfg",
    "brothers": "bros",
    "saint": "st",
    "and": "",
    "the": "",
}
_PLACEHOLDER_KEYS = sorted(
    {make_key(text) for text in NULL_MARKERS}
    | {
        "self",
        "self employed",
        "retired",
        "student",
        "unemployed",
        "private",
        "personal",
        "individual",
        "test",
    }
)


def normalise_organisations(values: pl.Series) -> pl.DataFrame:
    """Return the columns organisation (the display value) and organisation_key (without the legal form)."""

    def normalise_distinct(distinct: pl.Series) -> pl.DataFrame:
        names = clean_text_column(distinct)
        key = pl.col("key")
        abbreviated = (
            key.str.split(" ")
            .list.eval(
                pl.element().replace(_ABBREVIATIONS).filter(pl.element().replace(_ABBREVIATIONS) != "")
            )
            .list.join(" ")
            .str.replace(f"(?: (?:{_LEGAL_FORMS}))+$", "")
        )
        is_named = ~key.is_in(_PLACEHOLDER_KEYS)
        return pl.DataFrame({"name": names, "key": make_keys(names)}).select(
            organisation=pl.when(is_named).then("name"),
            organisation_key=pl.when(is_named).then(
                pl.when(abbreviated != "").then(abbreviated).otherwise(key)
            ),
        )

    return apply_to_distinct(values, normalise_distinct)


def has_legal_form(name: str) -> bool:
    """Return whether the display value `name` ends with a legal form, such as "Inc."."""
    return re.search(f" (?:{_LEGAL_FORMS})$", make_key(name)) is not None
