"""Repairs free text that an export has double-encoded, or written in half-width or full-width characters."""

import re
import unicodedata

import polars as pl

from idr_platform.core.normalise.series import apply_where, map_values

_WIDTH_VARIANTS = "[\uff01-\uffee]+"
# A UTF-8 lead byte and a continuation byte, each decoded as Latin-1, cp1252, cp1250 or Mac Roman.
_MOJIBAKE = "[Â-ïĂĹĐ][\u0080-\u00bf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]|[√≈ĂĹ].|Ã(?: |$)"


def repair_text_column(values: pl.Series) -> pl.Series:
    """Undo double encoding ("RenÃ©") and fold width variants ("ﾊﾔｼ"). Other values are unchanged."""
    if values.str.len_bytes().sum() == values.str.len_chars().sum():
        return values
    needs_repair = values.str.contains(f"{_MOJIBAKE}|{_WIDTH_VARIANTS}")
    return apply_where(values, needs_repair, values, lambda subset: map_values(subset, _repair_text))


def _repair_text(text: str) -> str:
    if re.search(_MOJIBAKE, text):
        import ftfy  # slow import that most inputs do not need

        text = ftfy.fix_encoding(text)
    # NFKC on the whole text would also change display values, such as "º" in an address.
    return re.sub(_WIDTH_VARIANTS, lambda match: unicodedata.normalize("NFKC", match[0]), text)
