"""Convert typed or formatted cells to the text and amounts of records."""

from collections.abc import Sequence

import polars as pl

CURRENCY_SIGNS = {"€": "EUR", "EURO": "EUR", "£": "GBP", "₹": "INR", "US$": "USD", "R$": "BRL"}


def to_text(column: pl.Series) -> pl.Series:
    """Format `column` as text. 731.0 becomes `731`, and a datetime keeps its local calendar date."""
    if column.dtype == pl.String:
        return column
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.to_string(
            "%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if column.dtype.time_zone else "")
        ).str.strip_suffix("T00:00:00")
    if isinstance(column.dtype, pl.Duration):
        return column.dt.to_string()
    if not column.dtype.is_float():
        return column.cast(pl.String)
    column = column.fill_nan(None)
    text = column.cast(pl.String).str.strip_suffix(".0")
    # Above this magnitude, a float cannot represent the last digits of an id.
    return format_rounded_ids(text, column.abs() >= (2**53 if column.dtype == pl.Float64 else 2**24))


def format_rounded_ids(text: pl.Series, is_rounded: pl.Series) -> pl.Series:
    """Format the ids at `is_rounded` in scientific notation (`9.0072E+15`), which normalisation rejects."""
    indexes = is_rounded.arg_true()
    if indexes.is_empty():
        return text
    return text.clone().scatter(indexes, [f"{float(value):.14E}" for value in text.gather(indexes)])


def trim_text(column: pl.Series) -> pl.Series:
    """Return `column` as text without surrounding white space. Blank values become null."""
    if column.dtype == pl.String and not column.count():
        return column
    text = to_text(column).str.strip_chars()
    return text.set(text == "", None)


def join_text(columns: Sequence[pl.Series], separator: str = " ") -> pl.Series:
    if len(columns) == 1:
        return to_text(columns[0])
    parts = [pl.lit(trim_text(column)) for column in columns]
    return trim_text(pl.select(pl.concat_str(parts, separator=separator, ignore_nulls=True)).to_series())


def coalesce_columns(columns: Sequence[pl.Series]) -> pl.Series:
    result = columns[0]
    for column in columns[1:]:
        if result.has_nulls() and column.count():
            result = result.fill_null(column)
    return result


def build_birth_dates(columns: Sequence[pl.Series]) -> pl.Series:
    """Combine three columns as year, month and day. Coalesce any other number of columns."""
    texts = [to_text(column.dt.date() if column.dtype == pl.Datetime else column) for column in columns]
    if len(texts) == 1:
        return texts[0]
    texts = [trim_text(text) for text in texts]
    if len(texts) != 3:
        return coalesce_columns(texts)
    year, month, day = map(pl.lit, texts)
    return pl.select(
        pl.when(month.str.contains(r"^\d+$"))
        .then(pl.concat_str(year, month.str.zfill(2), day.str.zfill(2), separator="-"))
        .otherwise(pl.concat_str(day, month, year, separator=" "))
    ).to_series()


def infer_decimal_mark(text: pl.Series) -> str | None:
    """Return the decimal mark that the amounts in `text` use, or None if they show neither or both."""
    marks = [mark for mark in ".," if text.str.contains(rf"\d[{mark}]\d{{1,2}}\D*$").any()]
    return marks[0] if len(marks) == 1 else None


def parse_amounts(column: pl.Series, default_mark: str) -> pl.Series:
    """Parse amounts such as `$1,234.50`, `1.234,5 €` and `(12.00)`. Anything else becomes null."""
    if not column.count():
        return pl.Series(column.name, dtype=pl.Float64).clear(len(column))
    if not column.dtype.is_numeric():
        text = to_text(column)
        distinct = text.drop_nulls().unique()
        numbers = parse_formatted_amounts(
            distinct.str.normalize("NFKC"), infer_decimal_mark(distinct) or default_mark
        )
        column = text.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)
    column = column.cast(pl.Float64)
    return column.set(~column.is_finite(), None) if not column.is_finite().all() else column


def parse_formatted_amounts(formatted: pl.Series, decimal_mark: str) -> pl.Series:
    """Parse each value independently. `decimal_mark` applies to values that are valid with either mark."""
    text = pl.lit(formatted).str.replace_all(r"[\s'’]", "").str.replace_all("−", "-")
    unit = r"(?:\p{Sc}|[A-Z]{1,3}\p{Sc}?|kr\.?|zł|Kč|円|元)?"
    digits = text.str.extract(rf"^[-+(]?{unit}[-(]?([\d.,]+){unit}[-)]?{unit}$")

    def parse_with_mark(point: str) -> pl.Expr:
        group_mark = "," if point == "." else "."
        pattern = rf"^(\d*|[1-9]\d{{0,2}}([{group_mark}]\d{{2,3}})*[{group_mark}]\d{{3}})([{point}]\d*)?$"
        unformatted = digits.str.replace_all(group_mark, "", literal=True).str.replace(",", ".", literal=True)
        return pl.when(digits.str.contains(pattern)).then(unformatted.cast(pl.Float64, strict=False))

    magnitude = pl.coalesce(
        parse_with_mark(decimal_mark), parse_with_mark("," if decimal_mark == "." else ".")
    )
    signed = pl.when(text.str.contains(r"[-(]")).then(-magnitude).otherwise(magnitude)
    return pl.select(pl.coalesce(signed, text.cast(pl.Float64, strict=False))).to_series()


def normalise_currency_codes(labels: pl.Series) -> pl.Series:
    """Map `usd`, `USD.` and `US$` to `USD`. A bare `$` is ambiguous, and is left unchanged."""
    if not labels.count():
        return labels
    distinct = labels.drop_nulls().unique().cast(pl.String)
    codes = distinct.str.normalize("NFKC").str.to_uppercase().str.strip_chars(". ").replace(CURRENCY_SIGNS)
    if codes.equals(distinct):
        return labels
    return labels.cast(pl.String).replace(distinct, codes).cast(pl.Categorical)
