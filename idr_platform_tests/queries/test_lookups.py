"""Indexed look-ups must return the same results as scans of the table files."""

import random

import polars as pl
import pytest

from idr_platform.core.normalise.identifiers import normalise_identifier, parse_identifier
from idr_platform.queries import lookups, refs
from idr_platform.queries.indexed_lookup import IndexedLookup, TooManyRowsError
from idr_platform.queries.lookups import Profiles
from idr_platform.queries.profile import describe_profile
from idr_platform.store.tables import Table
from idr_platform_tests.projects import ProjectDirectory

COLUMNS = {name: name for name in ("time", "user_id", "email", "phone", "device_id")}
SOURCE = {"path": "web", "kind": "event", "key": "id", "columns": COLUMNS}


def generate_events_csv(rng, count):
    def keep_with_probability(value, probability):
        return value if rng.random() < probability else ""

    lines = ["id,time,user_id,email,phone,device_id"]
    for _ in range(count):
        person = rng.randrange(30)
        device = rng.choice(
            [f"d{person}", f"d{person}", f"d{person // 2}", "kiosk", "null", f"x{rng.random()}"]
        )
        cells = [
            f"e{rng.randrange(300)}",
            keep_with_probability(f"2024-01-{rng.randint(1, 28):02}", 0.9),
            keep_with_probability(f"u{person}", 0.5),
        ]
        cells += [
            keep_with_probability(f"pat.{person}@gmail.com", 0.3),
            keep_with_probability(f"415555{2600 + person}", 0.2),
            device,
        ]
        lines.append(",".join(cells))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("email", [{}, {"fold": "v1", "hashed": "sha256"}])
def test_look_up_many_equals_scans_across_snapshots(tmp_path, monkeypatch, email):
    monkeypatch.setattr("idr_platform.queries.snapshot_index.BATCH_ROW_COUNT", 50)
    # Otherwise every run would compact a store of this size.
    monkeypatch.setattr("idr_platform.store.table_files.MAX_SUPERSEDED_FRACTION", 1)
    rng = random.Random(6)
    settings = {"sources": {"web": SOURCE}, "identifiers": {"email": email}}
    workspace = ProjectDirectory(tmp_path, {"web/0.csv": generate_events_csv(rng, 150)}, settings)
    profiles, issued_ids, covered_cases = Profiles(workspace.config), set(), set()
    for number in range(1, 4):
        snapshot = workspace.run_pipeline()
        profiles.get_index()
        issued_ids |= set(workspace.read_keyring().values()) - {None}
        workspace.write_files({f"web/{number}.csv": generate_events_csv(rng, 25)})

    queries = ["device_id:kiosk", "device_id:null", "u3", "email:", "web/none", "nothing"]
    queries += [
        *sorted(issued_ids - set(workspace.read_keyring().values()))[:6],
        min(filter(None, workspace.read_keyring().values())),
    ]
    queries += [f"web/{each}" for each in workspace.read_table("unplaced")["record_id"][:3]]
    for n in range(0, 30, 4):
        queries += [f" EMAIL:Pat.{n}@gmail.com", f"email:pat{n}+x@gmail.com", f"(415) 555-{2600 + n}"]
        queries += [f"device_id:d{n // 2}", f"web/e{n}"]
    for ref, result in zip(queries, profiles.look_up_many(queries), strict=True):
        expected = refs.find_ref(ref, snapshot, workspace.project.settings)
        assert (result is None) == (expected is None), ref
        if expected:
            covered_cases.add((expected.kind, expected.note, min(len(expected.profile_ids), 2)))
            actual = result["kind"], result["profile_ids"], result["note"]
            assert actual == (expected.kind, expected.profile_ids, expected.note), ref
            for profile in result["profiles"][:1]:
                full_description = describe_profile(profile["profile_id"], snapshot)
                assert profile == {name: full_description[name] for name in profile}
    # The snapshot has deltas and superseded rows.
    assert len(snapshot.list_files(Table.GOLDEN_RECORD)) > 1
    assert snapshot.count_rows(Table.GOLDEN_RECORD) > workspace.read_table("golden_record").height
    assert {("identifier", None, 2), ("identifier", "blocked_value", 0), ("record", None, 1)} <= covered_cases
    with pytest.raises(TooManyRowsError):
        IndexedLookup(profiles.get_index(), workspace.project.settings, max_row_count=5).look_up_ref(
            "device_id:kiosk"
        )


def test_get_cached_index_serves_previous_snapshot_of_large_store(tmp_path, monkeypatch):
    rng = random.Random(1)
    workspace = ProjectDirectory(
        tmp_path, {"web/0.csv": generate_events_csv(rng, 5)}, {"sources": {"web": SOURCE}}
    )
    workspace.run_pipeline()
    profiles = Profiles(workspace.config)
    assert profiles.get_cached_index() is None
    first = profiles.get_index()
    workspace.write_files({"web/1.csv": generate_events_csv(rng, 5)}).run_pipeline()
    assert profiles.get_cached_index() is None

    monkeypatch.setattr(lookups, "MAX_BLOCKING_INDEX_RECORDS", 0)
    assert profiles.get_cached_index() is first
    assert profiles.get_index().snapshot.number == profiles.get_cached_index().snapshot.number == 2


@pytest.mark.parametrize("type_name", ["email", "phone", "user_id", "device_id"])
def test_parse_identifier_equals_column_normalisation(type_name):
    rng = random.Random(type_name)
    values = [
        "Ana+x@Example.com",
        "a.@b-.co",
        "zoë@bücher.de",
        "AB" * 32,
        "(415) 555-2671",
        "00731",
        "7",
        "u-1",
    ]
    values += ["9.0072E+15", "1234567890123456", "6F1C2A9E-3B47-4D58-9A10-5C2E7B8D4F01", "12.5", ""]
    affixes = [
        "",
        "",
        "",
        " ",
        "'",
        ".0",
        ".",
        "\n",
        "\u200b",
        "<",
        ">",
        '="',
        '"',
        "mailto:",
        "+1",
        "e5",
        "-",
    ]
    texts = [
        "".join([*rng.choices(affixes, k=2), rng.choice(values), *rng.choices(affixes, k=2)])
        for _ in range(3000)
    ]
    texts += values
    stored = normalise_identifier(type_name, pl.Series(texts), "US")
    assert [parse_identifier(type_name, text, "US") for text in texts] == stored.to_list()
    assert stored.n_unique() > 2
