"""Generates single customer lists that differ in their columns, errors, names and records per person."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from idr_platform.demo.name_cultures import assign_culture_names
from idr_platform.demo.names import SURNAMES
from idr_platform.demo.noise import add_noise, add_typo, drop_random_values, replace_digit, replace_randomly
from idr_platform.demo.population import make_people
from idr_platform.demo.seeded_random import SeededRandom, expand_counts

MAX_RECORDS_PER_PERSON = 600
PEOPLE_PER_EMPLOYER = 25
_NAME = ("first_name", "last_name")
_ADDRESS = ("address", "city", "postcode")


@dataclass(frozen=True)
class Mix:
    """The properties of one generated list."""

    columns: tuple[str, ...]
    size_exponent: float = 3.0  # the probability that a person has n records is proportional to n ** -this
    error_rate: float = 0.0  # the probability of an additional error in each field of a repeated record
    null_rate: float = 0.0  # of each column except the name
    has_name_cultures: bool = False


MIXES = {
    "skewed": Mix((*_NAME, "city", "employer"), size_exponent=1.7, null_rate=0.05),
    "skewed_guests": Mix((*_NAME, *_ADDRESS), size_exponent=2.0, error_rate=0.05),
    "few_columns": Mix((*_NAME, "date_of_birth"), size_exponent=3.5, error_rate=0.9),
    "noisy": Mix((*_NAME, "date_of_birth", *_ADDRESS), error_rate=0.6, null_rate=0.1),
    "cultures": Mix((*_NAME, "date_of_birth", "city", "email"), null_rate=0.3, has_name_cultures=True),
    "colleagues": Mix((*_NAME, "employer", "office_address", "email"), null_rate=0.2),
    "skewed_cultures": Mix(
        (*_NAME, "date_of_birth", "postcode"), size_exponent=2.0, error_rate=0.2, has_name_cultures=True
    ),
    "noisy_postcodes": Mix((*_NAME, "postcode", "phone"), error_rate=0.5, null_rate=0.2),
    "few_columns_cultures": Mix((*_NAME, "date_of_birth"), error_rate=0.4, has_name_cultures=True),
}


def write_mix(directory: Path, mix: Mix, record_count: int, seed: int = 0) -> None:
    """Write `record_count` rows to records.csv, and their record_id and entity_id to truth.csv."""
    rng = SeededRandom(np.arange(record_count), f"{seed} mix")
    size_weights = np.arange(1, MAX_RECORDS_PER_PERSON + 1) ** -mix.size_exponent
    sizes = rng.draw_weighted_indices("size", size_weights) + 1
    person, ordinal = (part[:record_count] for part in expand_counts(sizes))
    people = make_people(np.unique(person), seed)
    if mix.has_name_cultures:
        people = assign_culture_names(people, seed)
    rows = _add_employers(add_noise(people[person], rng), rng, people.height)
    rows = _add_field_errors(rows, rng, mix.error_rate * (ordinal > 0))
    for column in set(mix.columns) - set(_NAME):
        rows = drop_random_values(rows, rng, **{column: mix.null_rate})
    rows = rows[np.argsort(rng.draw_bits("order"))].with_row_index("record_id", offset=1)
    directory.mkdir(parents=True, exist_ok=True)
    rows.select("record_id", *mix.columns).write_csv(directory / "records.csv")
    rows.select("record_id", entity_id="person").write_csv(directory / "truth.csv")


def _add_employers(rows: pl.DataFrame, rng: SeededRandom, person_count: int) -> pl.DataFrame:
    """Add the columns employer and office_address. A fifth of the `rows` name a former employer."""
    is_former = rng.draw_booleans("former employer", 0.2).to_numpy()
    job_rng = rng.with_ids(rows["person"].to_numpy() * 2 + is_former, "job")
    employer_ids = job_rng.draw_zipf("employer", range(person_count // PEOPLE_PER_EMPLOYER + 1), offset=10)
    employer_rng = rng.with_ids(employer_ids, "employer")
    return rows.with_columns(
        employer=employer_rng.draw_zipf("name", SURNAMES)
        + employer_rng.draw_zipf("trade", [" Systems", " Foods", " Medical", " Logistics", " Energy"]),
        office_address=pl.Series(employer_rng.draw_integers("house", 1, 900)).cast(pl.String)
        + " "
        + employer_rng.draw_zipf("street", SURNAMES)
        + " Rd",
    )


def _add_field_errors(rows: pl.DataFrame, rng: SeededRandom, error_rates: np.ndarray) -> pl.DataFrame:
    """Make one edit in each field of each row, with the row's probability in `error_rates`."""
    errors = {
        column: add_typo(rng, f"extra {column}", pl.col(column))
        for column in (*_NAME, "address", "city", "email", "employer")
    }
    transposed_year = pl.col("date_of_birth").str.replace(r"^(\d\d)(\d)(\d)", "${1}${3}${2}")
    errors["date_of_birth"] = replace_randomly(
        rng, "transposed year", 0.7, transposed_year, replace_digit(rng, "date_of_birth", 9, 10)
    )
    errors["postcode"] = replace_digit(rng, "postcode", 0, 5)
    errors["phone"] = replace_digit(rng, "phone", 4, 10)
    return rows.with_columns(
        replace_randomly(rng, f"error in {column}", error_rates, error, column).alias(column)
        for column, error in errors.items()
    )
