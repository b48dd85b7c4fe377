"""Generates a retailer's exports: CRM contacts, loyalty members, orders and web events."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

from idr_platform.demo.noise import add_noise, drop_random_values, format_phone
from idr_platform.demo.population import SECONDS_PER_DAY, make_past_times, make_people
from idr_platform.demo.seeded_random import SeededRandom, expand_counts
from idr_platform.demo.truth import write_truth
from idr_platform.demo.web_events import make_web_events

LABEL_COLUMNS = ("record_id", "person")
Columns = dict[str, str | pl.Expr | pl.Series]
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"


def write_retailer(directory: Path, people: int = 2_000, seed: int = 0) -> list[Path]:
    """Write four exports, idr.yaml and truth.csv to `directory`. Return the paths of the exports.

    A quarter of the people, up to 400, have signed in at the store terminal.
    """
    directory.mkdir(parents=True, exist_ok=True)
    rng = SeededRandom(np.arange(people), f"{seed} retailer")
    population = make_people(rng.ids, seed).with_columns(
        has_account=rng.draw_booleans("account", 0.55), in_club=rng.draw_booleans("club", 0.5)
    )
    orders = _make_orders(population, rng)
    tables = {
        "crm": _make_crm(population, rng),
        "loyalty": _make_loyalty(population, rng),
        "orders": _export_orders(orders),
    }
    for name, rows in tables.items():
        rows.drop(LABEL_COLUMNS).write_csv(directory / f"{name}.csv")
    web = make_web_events(population, orders, rng)
    web.select("json").write_csv(directory / "web.jsonl", include_header=False, quote_style="never")
    write_truth(directory, tables | {"web": web})
    (directory / "idr.yaml").write_bytes(files(__package__).joinpath("retailer.yaml").read_bytes())
    return [*(directory / f"{name}.csv" for name in tables), directory / "web.jsonl"]


def _make_noisy_records(
    population: pl.DataFrame, rng: SeededRandom, source: str, counts: np.ndarray
) -> tuple[pl.DataFrame, SeededRandom]:
    """Return `counts` noisy rows per person, shuffled, and a generator with one id per row.

    Adds the columns ordinal (the row's index within its person) and row to those of `population`.
    """
    person, ordinal = expand_counts(counts)
    rng = rng.with_ids(np.arange(len(person)), source)
    order = np.argsort(rng.draw_bits("order"))
    return add_noise(population[person[order]], rng).with_columns(ordinal=ordinal[order], row=rng.ids), rng


def _format_full_name() -> pl.Expr:
    return pl.concat_str("first_name", "last_name", "suffix", separator=" ", ignore_nulls=True)


def _make_crm(population: pl.DataFrame, rng: SeededRandom) -> pl.DataFrame:
    rows, rng = _make_noisy_records(
        population, rng, "crm", rng.draw_weighted_indices("contacts", [25, 68, 6, 1])
    )
    rows = drop_random_values(rows, rng, email=0.12, phone=0.25, date_of_birth=0.35, address=0.1)
    age = rng.draw_integers("created", SECONDS_PER_DAY, 6 * 365 * SECONDS_PER_DAY)
    record_id = pl.format("C{}", pl.col("row") + 1_001)
    columns: Columns = {
        "Contact ID": record_id,
        "User ID": pl.when(pl.col("has_account") & (pl.col("ordinal") == 0)).then("user_id"),
        "First Name": "first_name",
        "Last Name": "last_name",
        "Suffix": "suffix",
        "Email": "email",
        "Phone": format_phone(pl.col("phone"), "({}) {}-{}"),
        "Date of Birth": "date_of_birth",
        "Street": "address",
        "City": "city",
        "State": "state",
        "Zip": "postcode",
        "Created At": make_past_times(age).dt.strftime(TIME_FORMAT),
        "Updated At": make_past_times(rng.draw_integers("updated", 0, age)).dt.strftime(TIME_FORMAT),
    }
    return rows.select("person", record_id=record_id, **columns)


def _make_loyalty(population: pl.DataFrame, rng: SeededRandom) -> pl.DataFrame:
    counts = population["in_club"].to_numpy() * (1 + rng.draw_weighted_indices("lost card", [96, 4]))
    rows, rng = _make_noisy_records(population, rng, "loyalty", counts)
    rows = drop_random_values(rows, rng, email=0.08, phone=0.4, date_of_birth=0.3, postcode=0.15)
    # A second membership gets a new card number.
    card = (
        pl.when(pl.col("ordinal") == 0).then("loyalty_id").otherwise("9" + pl.col("loyalty_id").str.slice(1))
    )
    record_id = pl.format("M{}", pl.col("row") + 1)
    statuses = pl.Series(["subscribed", "unsubscribed", None])
    columns: Columns = {
        "ID": record_id,
        "Loyalty ID": card,
        "Full Name": _format_full_name(),
        "Email Address": "email",
        "Mobile": format_phone(pl.col("phone"), "{}.{}.{}"),
        "Birthday": pl.col("date_of_birth").str.replace(r"(\d+)-(\d+)-(\d+)", "$2/$3/$1"),
        "Zip Code": "postcode",
        "Tier": rng.draw_zipf("tier", ["Bronze", "Silver", "Gold"], offset=0.5),
        "Email Marketing Consent": statuses.gather(rng.draw_weighted_indices("email consent", [72, 12, 16])),
        "SMS Marketing Consent": statuses.gather(rng.draw_weighted_indices("sms consent", [25, 5, 70])),
        "Updated At": make_past_times(rng.draw_integers("updated", 0, 3 * 365 * SECONDS_PER_DAY)).dt.strftime(
            TIME_FORMAT
        ),
    }
    return rows.select("person", record_id=record_id, **columns)


def _make_orders(population: pl.DataFrame, rng: SeededRandom) -> pl.DataFrame:
    counts = rng.draw_weighted_indices("orders", [30, 30, 17, 10, 6, 4, 2, 1])
    rows, rng = _make_noisy_records(population, rng, "orders", counts)
    is_online = rng.draw_booleans("online", 0.65)
    # In-store orders have fewer contact details.
    rows = drop_random_values(rows, rng, phone=0.5).with_columns(
        pl.when(is_online).then(pl.col("address", "city", "state", "postcode")),
        email=pl.when(is_online | rng.draw_booleans("emailed receipt", 0.5)).then("email"),
    )
    cents = (1_200 * 25 ** rng.draw_uniform("total")).astype(np.int64)
    refunded_halves = rng.draw_weighted_indices("refund", [92, 3, 5])
    return rows.with_columns(
        is_online=is_online,
        order_id=pl.format("SO-{}", pl.col("row") + 10_001),
        time=make_past_times(
            np.sort(rng.draw_integers("when", 7 * SECONDS_PER_DAY, 2 * 365 * SECONDS_PER_DAY))[::-1]
        ),
        total=cents / 100,
        refund=cents * refunded_halves // 2 / 100,
        currency=pl.lit("USD"),
        loyalty_id=pl.when(pl.col("in_club") & rng.draw_booleans("shows card", 0.6)).then("loyalty_id"),
    )


def _export_orders(orders: pl.DataFrame) -> pl.DataFrame:
    columns: Columns = {
        "Order ID": pl.col("order_id"),
        "Created At": pl.col("time").dt.strftime(f"{TIME_FORMAT} +0000"),
        "Email": pl.col("email"),
        "Loyalty ID": pl.col("loyalty_id"),
        "Billing Name": _format_full_name(),
        "Billing Phone": format_phone(pl.col("phone"), "+1 {} {} {}"),
        "Billing Street": pl.col("address"),
        "Billing City": pl.col("city"),
        "Billing State": pl.col("state"),
        "Billing Zip": pl.col("postcode"),
        "Total": pl.col("total"),
        "Refunded Amount": pl.col("refund"),
        "Currency": pl.col("currency"),
    }
    return orders.select("person", record_id="order_id", **columns)
