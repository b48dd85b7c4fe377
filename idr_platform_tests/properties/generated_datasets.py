"""Seeded records in independent groups. Each group draws from a few identifier values, so they collide."""

import random
from datetime import UTC, datetime, timedelta

import polars as pl

TYPES = ["user_id", "order_id", "loyalty_id", "email", "phone", "anonymous_id", "device_id"]
COLUMNS = ["id", "time", *TYPES, "first_name", "last_name", "date_of_birth", "city", "middle_name", "gender"]
GIVEN_NAMES = ["robert", "bob", "judith", "mario", "maria", "r", "hannelore", "hanelore"]
FAMILY_NAMES = ["haldane", "haldane", "brisco", "okafor jr", "okafor sr"]
BIRTH_DATES = ["1984-07-09", "1984-09-07", "1987-02-11", "1951-12-30"]
# Low limits, so that a dozen records can trigger every guard.
MAX_PEOPLE, MAX_CONTACTS, CEILING, LIMIT = 3, 3, 5, 2


def build_settings(**sections):
    columns = {name: name for name in COLUMNS[1:]}
    return {
        "sources": {
            "crm": {"path": "crm", "kind": "user", "key": "id", "columns": columns},
            "web": {"path": "web", "kind": "event", "key": "id", "columns": columns},
        },
        "identifiers": {name: {"limit": LIMIT} for name in ("loyalty_id", "email", "phone")},
        "guards": {"max_people": MAX_PEOPLE, "max_login_contacts": MAX_CONTACTS, "ceiling": CEILING},
        "matching": {"enabled": False},
    } | sections


def generate_records(seed, group_count):
    rng = random.Random(seed)
    records = [record for group_index in range(group_count) for record in _generate_group(rng, group_index)]
    for record in records:
        if record["first_name"] and rng.random() < 0.3:
            record["middle_name"] = rng.choice(["elena", "isabel", "e", None])
            record["gender"] = rng.choice(["female", "male", None])
    return records


def _generate_group(rng, group_index):
    value_counts = {name: rng.randint(1, 6) for name in TYPES}
    probabilities = {name: rng.choice([0, 0.2, 0.4, 0.7]) for name in [*TYPES, "name", "birth"]}
    records = []
    for number in range(rng.randint(2, 22)):
        record = dict.fromkeys(COLUMNS) | {"source": rng.choice(["crm", "web", "web"])}
        is_anonymous = record["source"] == "web" and rng.random() < 0.4
        for name in TYPES[-2:] if is_anonymous else TYPES:
            if rng.random() < probabilities[name] + 0.3 * is_anonymous:
                record[name] = _format_identifier(name, group_index, rng.randrange(value_counts[name]))
        if not is_anonymous and rng.random() < probabilities["name"]:
            record |= {
                "first_name": rng.choice(GIVEN_NAMES),
                "last_name": rng.choice([*FAMILY_NAMES, None]),
            }
        if not is_anonymous and rng.random() < probabilities["birth"]:
            record["date_of_birth"] = rng.choice(BIRTH_DATES)
        if not is_anonymous and rng.random() < 0.05:
            record["email"] = "test@test.com"
        if records and rng.random() < 0.15:
            record = dict(rng.choice(records))
        time = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=rng.randrange(30))
        record |= {"id": f"w{group_index}-{number}", "time": time.isoformat() if rng.random() < 0.9 else None}
        record["city"] = rng.choice(["Ghent", "Leeds", None]) if record["source"] == "crm" else None
        records.append(record)
    return records


def _format_identifier(name, group_index, number):
    if name == "phone":
        return f"+1415{2000000 + group_index * 1370 + number * 113}"
    return f"m{number}@world{group_index}.org" if name == "email" else f"{name[:3]}{group_index}x{number}"


def to_csv_files(records, name):
    """Return the CSV text of each source, by relative path."""
    return {
        f"{source}/{name}.csv": pl.DataFrame(
            [record for record in records if record["source"] == source],
            schema=dict.fromkeys(COLUMNS, pl.String),
        ).write_csv()
        for source in ("crm", "web")
    }


def get_record_key(record):
    return f"{record['source']}/{record['id']}"
