"""Adds data-entry noise to synthetic people."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from idr_platform.demo.addresses import ADDRESS_COLUMNS, STREET_TYPES
from idr_platform.demo.seeded_random import SeededRandom

PLACEHOLDER_EMAILS = ("test@test.com", "noemail@noemail.com", "none@none.com", "n/a", "till@shop.example")
PLACEHOLDER_PHONES = ("0000000000", "9999999999", "1234567890", "7732000100")


def add_noise(people: pl.DataFrame, rng: SeededRandom) -> pl.DataFrame:
    """Return `people` with outdated values, nicknames, typos and placeholders added at random.

    `people` has the columns of `population.make_people`; date_of_birth becomes text. `rng` has one id per
    row, so two records of one person get independent noise.
    """
    return _add_typos(_choose_attribute_variants(people, rng), rng).with_columns(
        email=replace_randomly(
            rng, "no email", 0.015, rng.draw_zipf("stand-in", PLACEHOLDER_EMAILS, offset=1), "email"
        ),
        phone=replace_randomly(
            rng, "no phone", 0.015, rng.draw_zipf("stand-in", PLACEHOLDER_PHONES, offset=1), "phone"
        ),
        date_of_birth=replace_randomly(rng, "no birthday", 0.01, pl.lit("1900-01-01"), "date_of_birth"),
    )


def drop_random_values(rows: pl.DataFrame, rng: SeededRandom, **null_rates: float) -> pl.DataFrame:
    """Set a random fraction of each column named in `null_rates` to null.

    The name `address` also covers city, state and postcode.
    """
    return rows.with_columns(
        pl.when(~rng.draw_booleans(f"blank {name}", probability)).then(pl.col(column))
        for name, probability in null_rates.items()
        for column in (ADDRESS_COLUMNS if name == "address" else [name])
    )


def format_phone(phone: pl.Expr, pattern: str) -> pl.Expr:
    """Format ten digits with a `pattern` such as `({}) {}-{}`."""
    return pl.format(pattern, phone.str.head(3), phone.str.slice(3, 3), phone.str.slice(6))


def _choose_attribute_variants(people: pl.DataFrame, rng: SeededRandom) -> pl.DataFrame:
    """Choose, per row of `people`, between the current and alternative names, addresses and contacts."""
    has_moved = rng.draw_booleans("before the move", 0.12)
    given = replace_randomly(rng, "nickname", 0.15, pl.col("nickname"), "first_name")
    email = replace_randomly(rng, "work email", 0.15, pl.col("work_email"), "email")
    return people.with_columns(
        *(pl.when(has_moved).then(f"former_{part}").otherwise(part).alias(part) for part in ADDRESS_COLUMNS),
        first_name=replace_randomly(rng, "initial", 0.015, given.str.head(1), given),
        last_name=replace_randomly(rng, "former name", 0.4, pl.col("former_last_name"), "last_name"),
        suffix=pl.when(rng.draw_booleans("gives suffix", 0.7)).then("suffix"),
        email=replace_randomly(rng, "family email", 0.4, pl.col("family_email"), email),
        phone=replace_randomly(rng, "landline", 0.4, pl.col("landline"), "phone"),
        date_of_birth=pl.col("date_of_birth").cast(pl.String),
    )


def _add_typos(rows: pl.DataFrame, rng: SeededRandom) -> pl.DataFrame:
    first, last, birth = pl.col("first_name"), pl.col("last_name"), pl.col("date_of_birth")
    spelled_out = pl.col("address").str.replace(" Apt ", " #")
    for short, long in STREET_TYPES.items():
        spelled_out = spelled_out.str.replace(rf" {short}\b", f" {long}")
    rows = rows.with_columns(
        first_name=replace_randomly(rng, "given typo", 0.04, add_typo(rng, "given", first), first),
        last_name=replace_randomly(rng, "surname typo", 0.05, add_typo(rng, "surname", last), last),
        email=replace_randomly(rng, "email typo", 0.02, add_typo(rng, "email", pl.col("email")), "email"),
        phone=replace_randomly(rng, "phone typo", 0.02, replace_digit(rng, "phone", 4, 10), "phone"),
        postcode=replace_randomly(
            rng, "postcode typo", 0.02, replace_digit(rng, "postcode", 2, 5), "postcode"
        ),
        address=replace_randomly(rng, "spelled out", 0.3, spelled_out, "address"),
        date_of_birth=replace_randomly(
            rng, "birth typo", 0.02, replace_digit(rng, "date_of_birth", 3, 4), birth
        ),
    )
    day_first = birth.str.replace(r"-(\d\d)-(0\d|1[0-2])$", "-$2-$1")
    address, email = pl.col("address"), pl.col("email")
    return rows.with_columns(
        first_name=replace_randomly(rng, "swapped", 0.005, last, first),
        last_name=replace_randomly(rng, "swapped", 0.005, first, last),
        address=replace_randomly(rng, "address typo", 0.04, add_typo(rng, "address", address), address),
        date_of_birth=replace_randomly(rng, "day first", 0.02, day_first, birth),
    ).with_columns(
        first_name=replace_randomly(rng, "capitals", 0.04, first.str.to_uppercase(), first),
        last_name=replace_randomly(rng, "capitals", 0.04, last.str.to_uppercase(), last),
        email=replace_randomly(rng, "capitals", 0.04, email.str.to_uppercase(), email),
    )


def replace_randomly(
    rng: SeededRandom,
    key: str,
    probability: ArrayLike,
    replacement: pl.Expr | pl.Series,
    default: pl.Expr | str,
) -> pl.Expr:
    """Return `replacement` with `probability`, where it is not null, and otherwise `default`."""
    return pl.coalesce(pl.when(rng.draw_booleans(key, probability)).then(replacement), default)


def add_typo(rng: SeededRandom, key: str, text: pl.Expr) -> pl.Expr:
    """Delete, double, replace or transpose one character after the first."""
    index = ((text.str.len_chars() - 1) * pl.Series(rng.draw_uniform(f"{key} position"))).cast(pl.Int64) + 1
    letter, following = text.str.slice(index, 1), text.str.slice(index + 1, 1)
    typo_kind = pl.Series(rng.draw_integers(f"{key} slip", 0, 4))
    replacement = (
        pl.when(typo_kind == 0)
        .then(following)
        .when(typo_kind == 1)
        .then(letter + letter + following)
        .when(typo_kind == 2)
        .then(following + letter)
        .otherwise(pl.lit(rng.draw_zipf(f"{key} letter", list("aeinorstlm"))) + following)
    )
    return text.str.slice(0, index) + replacement + text.str.slice(index + 2)


def replace_digit(rng: SeededRandom, column: str, start: int, end: int) -> pl.Expr:
    index = rng.draw_integers(f"{column} position", start, end)
    digit = pl.Series(rng.draw_integers(f"{column} digit", 0, 10).astype(np.int8)).cast(pl.String)
    text = pl.col(column)
    return pl.concat_str(text.str.slice(0, pl.Series(index)), digit, text.str.slice(pl.Series(index + 1)))
