"""Searches unstructured text for the identifiers and names of data subjects."""

import polars as pl

from idr_platform.core.columns import ADOPTED_ID_COLUMN
from idr_platform.core.normalise.identifiers import normalise_identifier
from idr_platform.core.normalise.name_words import PARTICLES
from idr_platform.core.normalise.text import make_keys
from idr_platform.pipeline.suppression.matcher import HashGroup, SuppressionMatcher, create_empty_mask
from idr_platform.resolution.link.observed import build_link_key_expression

SHA256_PATTERN = r"\b[0-9a-fA-F]{64}\b"
EMAIL_PATTERN = r"[\w.+%'-]+@[\w-]+(?:\.[\w-]+)+"
CONTACT_PATTERNS = {
    "email": rf"{EMAIL_PATTERN}|{SHA256_PATTERN}",
    "phone": rf"\+?\(?\d[\d ().-]{{5,18}}\d|{SHA256_PATTERN}",
}
TOKEN_PATTERN = r"[\w#+](?:[\w#+@.:/=-]*[\w=])?"
WORD_PATTERN = r"[\p{L}\p{M}'’]+"
CELL_PATTERN = r'[^",;|\t\n]+'

# A shorter id can equal an amount, a date or an id from another system by chance.
MIN_UNAMBIGUOUS_ID_LENGTH = 12
MIN_SEARCHED_ID_LENGTH = 4
MAX_NAME_WORD_DISTANCE = 2  # allows one middle name


def match_identifier_mentions(
    matcher: SuppressionMatcher, texts: pl.Series, *, min_id_length: int = MIN_UNAMBIGUOUS_ID_LENGTH
) -> pl.Series:
    """Return whether each text contains one of the subject's record keys or own identifiers.

    An email, a phone, `source/record_id` and `type:value` always count. Any other id counts only if it has at
    least `min_id_length` characters.
    """
    if texts.is_empty():
        return create_empty_mask(0)
    rows = texts.cast(pl.String).to_frame("text").with_row_index("row")
    tokens = _extract_tokens(rows, TOKEN_PATTERN).unique()
    record_keys = _split_tokens(tokens, "/", "source", "record_id")
    typed_tokens = _split_tokens(tokens, ":", "type", "token")
    bare_ids = pl.concat([tokens, typed_tokens.select("row", "token")]).filter(
        pl.col("token").str.len_chars() >= min_id_length
    )
    record_groups = map(HashGroup.RECORD.qualify, matcher.list_qualifiers(HashGroup.RECORD))
    matches = [
        record_keys["row"].filter(matcher.match_record_keys(record_keys)),
        bare_ids["row"].filter(matcher.match_values(bare_ids["token"], *record_groups)),
    ]
    for type_ in matcher.list_qualifiers(HashGroup.OWN):
        if pattern := CONTACT_PATTERNS.get(type_):
            values = _extract_tokens(rows, pattern).unique()
        else:
            values = pl.concat([bare_ids, typed_tokens.filter(type=type_).select("row", "token")])
        matches += _find_identifier_rows(matcher, values, type_)
    return rows["row"].is_in(pl.concat(matches).implode())


def match_other_emails(matcher: SuppressionMatcher, texts: pl.Series) -> pl.Series:
    """Return whether each text contains an email that is not one of the subject's own identifiers."""
    rows = texts.cast(pl.String).to_frame("text").with_row_index("text_index")
    emails = _extract_tokens(rows, EMAIL_PATTERN).with_row_index("row")
    if emails.is_empty():
        return create_empty_mask(len(texts))
    own_rows = pl.concat(_find_identifier_rows(matcher, emails, "email"))
    others = emails.filter(~pl.col("row").is_in(own_rows.implode()))
    return rows["text_index"].is_in(others["text_index"].implode())


def match_name_mentions(matcher: SuppressionMatcher, texts: pl.Series) -> pl.Series:
    """Return whether each text contains the subject's given name and surname as one name.

    The two words must be close together, unless the given name fills a whole cell or JSON value.
    """
    if texts.is_empty() or HashGroup.FULL_NAME not in matcher.hashes:
        return create_empty_mask(len(texts))
    rows = texts.cast(pl.String).to_frame("text").with_row_index("row")
    cells = _extract_tokens(rows, CELL_PATTERN).rename({"token": "text"}).with_row_index("cell")
    words = _extract_tokens(cells, WORD_PATTERN)
    distinct = words.select(pl.col("token").unique())
    distinct = distinct.with_columns(word=make_keys(distinct["token"]))
    distinct = distinct.with_columns(is_name=matcher.match_values(distinct["word"], HashGroup.NAME_WORD))
    names = (
        words.join(distinct, on="token", maintain_order="left")
        .filter(pl.col("is_name") | ~pl.col("word").is_in(list(PARTICLES)))
        .with_columns(position=pl.int_range(pl.len()), fills_cell=pl.len().over("cell") == 1)
        .filter("is_name")
    )
    is_close = (pl.col("position") - pl.col("position_right")).abs() <= MAX_NAME_WORD_DISTANCE
    pairs = (
        names.join(names, on="row")
        .filter(is_close | pl.col("fills_cell"))
        .select("row", name=pl.format("{} {}", "word", "word_right"))
    )
    matches = pairs["row"].filter(matcher.match_values(pairs["name"], HashGroup.FULL_NAME))
    return rows["row"].is_in(matches.implode())


def _extract_tokens(rows: pl.DataFrame, pattern: str) -> pl.DataFrame:
    """Replace the column text with the column token, which has one row per match of `pattern`, in order."""
    tokens = pl.col("text").str.extract_all(pattern)
    return rows.with_columns(token=tokens).drop("text").explode("token").drop_nulls()


def _split_tokens(tokens: pl.DataFrame, separator: str, left_name: str, right_name: str) -> pl.DataFrame:
    """Split each token that contains `separator` into the columns row, `left_name` and `right_name`."""
    parts = pl.col("token").str.splitn(separator, 2)
    return tokens.select(
        "row", parts.struct[0].alias(left_name), parts.struct[1].alias(right_name)
    ).drop_nulls()


def _find_identifier_rows(matcher: SuppressionMatcher, tokens: pl.DataFrame, type_: str) -> list[pl.Series]:
    """Return the row numbers of the `tokens` (row, token) that are an own identifier of `type_`."""
    source_regions = {source.region for source in matcher.settings.sources.values()}
    matches = []
    for region in source_regions if type_ == "phone" and source_regions else ["US"]:
        values = tokens["token"]
        if type_ != ADOPTED_ID_COLUMN:
            values = normalise_identifier(type_, values, region)
        identifiers = tokens.with_columns(type=pl.lit(type_), value=values).with_columns(
            build_link_key_expression(matcher.settings)
        )
        matches.append(identifiers["row"].filter(matcher.match_identifiers(identifiers, HashGroup.OWN)))
    return matches
