"""Generates a large Parquet event log, one file at a time."""

from pathlib import Path

import numpy as np
import polars as pl

from idr_platform.demo.population import SECONDS_PER_DAY, make_past_times, make_people
from idr_platform.demo.seeded_random import SeededRandom

EVENTS_PER_FILE = 1_000_000
EVENTS_PER_PERSON = 14
TERMINAL_EVENT_FRACTION = 0.01
TERMINAL_LOGINS = 400
EVENTS_PER_TERMINAL = 1_000
EVENT_NAMES = ("Page Viewed", "Product Viewed", "Products Searched", "Product Added", "Checkout Started")
LOG_SECONDS = 365 * SECONDS_PER_DAY


def write_events(directory: Path, event_count: int, seed: int = 0) -> None:
    """Write a year of events to `directory`, oldest first.

    There is about one distinct combination of identifiers per five events.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for part, start in enumerate(range(0, event_count, EVENTS_PER_FILE)):
        rows = make_events(start, min(start + EVENTS_PER_FILE, event_count), event_count, seed)
        rows.drop("person").write_parquet(directory / f"part-{part:04}.parquet")


def write_event_batch(
    directory: Path, event_count: int, *, after: int, batch: int = 0, seed: int = 0
) -> Path:
    """Append one file of `event_count` events to a log that initially had `after` events.

    Batches have equal sizes and are numbered from 0. Returns the path of the file.
    """
    start = after + batch * event_count
    path = directory / f"update-{batch:04}.parquet"
    make_events(start, start + event_count, after, seed).drop("person").write_parquet(path)
    return path


def make_events(start: int, stop: int, size: int, seed: int) -> pl.DataFrame:
    """Return events `start` to `stop` of a log of `size` events. Events beyond `size` add new people.

    The columns are event_id, timestamp, event, user_id, anonymous_id, device_id, email, phone and person (the
    ground truth).
    """
    rng = SeededRandom(np.arange(start, stop), f"{seed} events")
    population = max(size // EVENTS_PER_PERSON, 1)
    # Squaring skews activity towards a few customers. The multiplier spreads those across households.
    person = (rng.draw_uniform("who") ** 2 * population).astype(np.int64) * 1_000_003 % population
    is_new = (rng.ids >= size) & rng.draw_booleans("newcomer", 0.1).to_numpy()
    person = np.where(is_new, population + (rng.ids - size) // 50, person)

    at_terminal = rng.draw_booleans("at a terminal", TERMINAL_EVENT_FRACTION)
    terminal = rng.draw_integers(
        "terminal", 0, max(int(size * TERMINAL_EVENT_FRACTION) // EVENTS_PER_TERMINAL, 1)
    )
    terminal_user_rng = rng.with_ids(
        terminal * TERMINAL_LOGINS + rng.draw_integers("regular", 0, TERMINAL_LOGINS)
    )
    person = np.where(at_terminal, terminal_user_rng.draw_integers("person", 0, population), person)
    person_ids, person_index = np.unique(person, return_inverse=True)
    people = make_people(person_ids, seed).select("person", "household", "user_id", "email", "phone")[
        person_index
    ]

    person_rng = rng.with_ids(person, "person")
    on_second = person_rng.draw_booleans("has a second device", 0.35) & rng.draw_booleans(
        "second device", 0.3
    )
    on_tablet = on_second & rng.with_ids(people["household"]).draw_booleans("family tablet", 0.15)
    device_rng = rng.with_ids(
        np.select(
            [at_terminal, on_tablet, on_second],
            [terminal * 4, people["household"].to_numpy() * 4 + 1, person * 4 + 2],
            person * 4 + 3,
        ),
        "device",
    )
    signed_in = at_terminal | (
        person_rng.draw_booleans("has an account", 0.8) & rng.draw_booleans("signed in", 0.6)
    )
    identifies = signed_in & rng.draw_booleans("identifies", 0.15)
    return people.select(
        event_id=pl.format("ev-{}", pl.Series(rng.ids).cast(pl.String).str.zfill(10)),
        timestamp=make_past_times((size - rng.ids) * LOG_SECONDS // size),
        event=pl.when(identifies)
        .then(pl.lit("Signed In"))
        .otherwise(rng.draw_zipf("name", EVENT_NAMES, offset=1)),
        user_id=pl.when(signed_in).then("user_id"),
        anonymous_id=device_rng.draw_tokens("cookie"),
        device_id=pl.when(at_terminal | device_rng.draw_booleans("runs the app", 0.5)).then(
            device_rng.draw_tokens("hardware")
        ),
        email=pl.when(identifies).then("email"),
        phone=pl.when(identifies & person_rng.draw_booleans("gave a phone", 0.5)).then(
            "+1" + pl.col("phone")
        ),
        person="person",
    )
