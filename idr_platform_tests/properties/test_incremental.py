import random

import pytest

from idr_platform.store.decision_subjects import (
    BlockSubject,
    MergeSubject,
    RetractRecordsSubject,
    SplitSubject,
)
from idr_platform.store.journal.decisions import DecisionRepository
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.properties import generated_datasets

VARIANTS = [
    {},
    {"matching": {"enabled": True}},
    {"identifiers": {"phone": {"requires": ["loyalty_id"]}, "email": {"fold": "v1", "hashed": "sha256"}}},
    {"matching": {"enabled": False, "always": [["given", "family", "birth", "city"]]}},
]


def add_rewritten_rows(records, rng):
    """Return `records`, with duplicates and with other rows that reuse some of their ids."""
    records_by_group = {}
    for record in records:
        records_by_group.setdefault(record["id"].split("-")[0], []).append(record)
    rewrites = [
        rng.choice(records_by_group[record["id"].split("-")[0]])
        | {"id": record["id"], "source": record["source"]}
        for record in rng.sample(records, len(records) // 6)
    ]
    return records + rewrites + rng.sample(records, len(records) // 10)


def to_operand(record_key):
    return (tuple(record_key.split("/")),)


def assert_equals_rebuild(directory):
    before, ids = directory.read_tables_without_ids(), directory.read_keyring()
    directory.run_pipeline(full=True)
    assert before == directory.read_tables_without_ids()
    assert ids == directory.read_keyring()


@pytest.mark.parametrize("seed", range(len(VARIANTS)))
def test_incremental_runs_equal_a_full_run_for_any_batch_order(tmp_path, seed):
    rng = random.Random(seed)
    rows = add_rewritten_rows(generated_datasets.generate_records(seed, 150), rng)
    rng.shuffle(rows)
    # Small later batches leave most components out of scope, which is where a missed dependency would show.
    batch_bounds = [0, *(len(rows) * share // 100 for share in (80, 88, 93, 97)), len(rows)]
    names = rng.sample("abcde", 5)
    batches = [
        generated_datasets.to_csv_files(rows[batch_bounds[i] : batch_bounds[i + 1]], names[i])
        for i in range(5)
    ]
    settings = generated_datasets.build_settings(**VARIANTS[seed])

    directory = ProjectDirectory(tmp_path / "batched", batches[0], settings)
    directory.run_pipeline()
    for batch in batches[1:]:
        state = directory.write_files(batch).run_pipeline().state
        assert state.mode == "incremental"
    assert state.scope_record_count < len(rows) or settings["matching"]["enabled"]

    if not settings["matching"]["enabled"]:  # a fresh store would train a model of its own
        single_run = ProjectDirectory(
            tmp_path / "whole", {name: text for batch in batches for name, text in batch.items()}, settings
        )
        single_run.run_pipeline()
        assert directory.read_tables_without_ids() == single_run.read_tables_without_ids()
    assert_equals_rebuild(directory)


def test_incremental_runs_equal_a_new_store_after_updates_and_deletions(tmp_path):
    rng = random.Random(5)
    records = generated_datasets.generate_records(5, 150)
    settings = generated_datasets.build_settings()
    settings["sources"] = {name: source | {"snapshot": True} for name, source in settings["sources"].items()}
    directory = ProjectDirectory(
        tmp_path / "edited", generated_datasets.to_csv_files(records, "all"), settings
    )
    directory.run_pipeline()
    for _ in range(3):
        rows = [
            row | {"user_id": None} if rng.random() < 0.03 else row for row in records if rng.random() > 0.03
        ]
        assert (
            directory.write_files(generated_datasets.to_csv_files(rows, "all")).run_pipeline().state.mode
            == "incremental"
        )

    fresh = ProjectDirectory(tmp_path / "fresh", generated_datasets.to_csv_files(rows, "all"), settings)
    fresh.run_pipeline()
    assert directory.read_tables_without_ids() == fresh.read_tables_without_ids()
    assert_equals_rebuild(directory)


def test_incremental_runs_equal_a_rebuild_after_decisions_and_undos(tmp_path):
    rng = random.Random(3)
    records = generated_datasets.generate_records(3, 150)
    directory = ProjectDirectory(
        tmp_path, generated_datasets.to_csv_files(records, "all"), generated_datasets.build_settings()
    )
    directory.run_pipeline()
    original_tables = directory.read_tables_without_ids()

    splits = [
        rng.sample(profile, 2)
        for profile in rng.sample([p for p in directory.read_profiles() if len(p) > 1], 25)
    ]
    free = [
        record
        for record in records
        if not any(generated_datasets.get_record_key(record) in pair for pair in splits)
    ]
    chosen = [generated_datasets.get_record_key(record) for record in rng.sample(free, 45)]
    merges = list(zip(chosen[:15], chosen[15:30], strict=True))
    subjects = [
        *(SplitSubject(to_operand(left), to_operand(right)) for left, right in splits),
        *(MergeSubject(to_operand(left), to_operand(right)) for left, right in merges),
        *(RetractRecordsSubject(to_operand(record_key)) for record_key in chosen[30:]),
        *(BlockSubject(f"email:m0@world{group_index}.org") for group_index in range(0, 150, 6)),
    ]
    with DecisionRepository.open(directory.project.directory) as decisions:
        numbers = [decisions.add_decision(subject, "operator") for subject in subjects]
    assert directory.run_pipeline().state.mode == "incremental"
    keyring = directory.read_keyring()
    assert all(keyring[one] != keyring[other] for one, other in splits)
    assert all(keyring[one] == keyring[other] is not None for one, other in merges)
    assert not set(chosen[30:]) & set(keyring)
    assert_equals_rebuild(directory)

    with DecisionRepository.open(directory.project.directory) as decisions:
        for number in numbers:
            decisions.add_undo(number, "operator")
    assert directory.run_pipeline().state.mode == "incremental"
    assert directory.read_tables_without_ids() == original_tables
