"""Generates three overlapping customer lists with no shared id, for measuring the matcher."""

from pathlib import Path

import numpy as np
import polars as pl

from idr_platform.demo.addresses import ADDRESS_COLUMNS
from idr_platform.demo.noise import add_noise, drop_random_values
from idr_platform.demo.population import make_people
from idr_platform.demo.seeded_random import SeededRandom, expand_counts
from idr_platform.demo.truth import write_truth

# Per list, the fraction of rows in which each field is null.
NULL_RATES = {
    "crm": {"email": 0.25, "phone": 0.35, "date_of_birth": 0.2, "address": 0.05},
    "loyalty": {"email": 0.5, "phone": 0.4, "date_of_birth": 0.1, "address": 0.1},
    "support": {"email": 0.4, "phone": 0.5, "date_of_birth": 0.5, "address": 0.2},
}
COLUMNS = ("record_id", "first_name", "last_name", "email", "phone", "date_of_birth", *ADDRESS_COLUMNS)
# The percentage of people with one record, two records and so on.
RECORD_COUNT_WEIGHTS = (50, 31, 15, 3, 1)


def write_people(directory: Path, records: int, seed: int = 0) -> list[Path]:
    """Write `records` records across three CSV files, plus truth.csv. Return the paths of the three files."""
    directory.mkdir(parents=True, exist_ok=True)
    record_rng = SeededRandom(np.arange(records), f"{seed} lists")
    person, ordinal = (
        part[:records]
        for part in expand_counts(record_rng.draw_weighted_indices("records", RECORD_COUNT_WEIGHTS) + 1)
    )
    people = make_people(np.unique(person), seed)
    # A person's records are assigned to the lists round-robin, except for some duplicates within a list.
    first_list = record_rng.draw_integers("first list", 0, len(NULL_RATES))[person]
    in_list = (first_list + ordinal - record_rng.draw_booleans("entered twice", 0.1).to_numpy()) % len(
        NULL_RATES
    )
    shuffled = np.argsort(record_rng.draw_bits("order"))
    lists = {}
    for list_index, (name, null_rates) in enumerate(NULL_RATES.items()):
        rng = record_rng.with_ids(shuffled[in_list[shuffled] == list_index])
        rows = drop_random_values(add_noise(people[person[rng.ids]], rng), rng, **null_rates)
        lists[name] = rows.with_columns(
            record_id=pl.format(f"{name[0].upper()}{{}}", pl.int_range(pl.len()) + 1),
            last_name=pl.concat_str("last_name", "suffix", separator=" ", ignore_nulls=True),
        ).select(*COLUMNS, "person")
        lists[name].select(COLUMNS).write_csv(directory / f"{name}.csv")
    write_truth(directory, lists)
    return [directory / f"{name}.csv" for name in lists]
