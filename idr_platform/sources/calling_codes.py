"""Combines phone numbers with the calling code that another column has for them."""

import re

import phonenumbers
import polars as pl

from idr_platform.core.normalise.contact_lists import split_contact_lists
from idr_platform.core.normalise.identifiers import normalise_identifier
from idr_platform.core.normalise.locations import get_country_code
from idr_platform.core.normalise.series import map_values
from idr_platform.sources.readers.values import join_text, trim_text

_CALLING_CODE = re.compile(r"\D*(?:00)?([1-9][0-9]{0,2})(?:\.0|[- ][0-9]{3})?\D*")


def get_calling_region(cell: str) -> str | None:
    """Return the main region of a calling code (`+91`, `0091`, `India (+91)`) or a country, or None."""
    region: str | None
    if match := _CALLING_CODE.fullmatch(cell):
        region = phonenumbers.region_code_for_country_code(int(match[1]))
    else:
        region = get_country_code(cell)
    return region if region in phonenumbers.SUPPORTED_REGIONS else None


def apply_calling_codes(phones: pl.Series, codes: pl.Series) -> pl.Series:
    """Return the text `phones` in E.164 where `codes` has a value, and unchanged where it is blank.

    A number with a calling code of its own keeps it. One that is impossible under its code, or whose code is
    unknown, gets the prefix `+0`, so that it is counted as unusable and not read in the source's region.
    """
    phones, codes = trim_text(phones), trim_text(codes)
    regions = map_values(codes, get_calling_region)
    parts = [normalise_identifier("phone", part, regions) for part in split_contact_lists("phone", phones)]
    combined = join_text(parts, "; ").fill_null("+0 " + phones)
    return combined.zip_with(codes.is_not_null(), phones)
