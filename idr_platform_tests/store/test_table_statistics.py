import random

import pytest

from idr_platform.store import table_statistics
from idr_platform.store.sql import connect_snapshot
from idr_platform.store.table_statistics import (
    AGGREGATE_TABLES,
    COMPUTED_TABLES,
    GROUPED_TABLES,
    compare_snapshots,
)
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.properties import generated_datasets


def read_rows(snapshot, name):
    with connect_snapshot(snapshot, [name]) as connection:
        return connection.view(name).pl().rows()


@pytest.mark.parametrize("is_large", [False, True])
def test_compare_snapshots_equals_a_comparison_of_whole_tables(tmp_path, monkeypatch, is_large):
    records = generated_datasets.generate_records(2, 60)
    random.Random(0).shuffle(records)
    directory = ProjectDirectory(
        tmp_path, generated_datasets.to_csv_files(records[:-10], "a"), generated_datasets.build_settings()
    )
    previous = directory.run_pipeline()
    snapshot = directory.write_files(generated_datasets.to_csv_files(records[-10:], "b")).run_pipeline()
    if is_large:
        monkeypatch.setattr(table_statistics, "MAX_COMPARED_RECORDS", snapshot.state.scope_record_count)

    statistics = compare_snapshots(snapshot, previous)

    assert statistics["keyring"].changed_row_count >= 10
    for name, actual in statistics.items():
        new, old = read_rows(snapshot, name), read_rows(previous, name)
        expected = [
            sum(row not in other for row in rows) for rows, other in ((new, set(old)), (old, set(new)))
        ]
        if name in COMPUTED_TABLES or (is_large and name in AGGREGATE_TABLES):
            expected = [None, None]
        assert [actual.changed_row_count, actual.removed_row_count] == expected, name
        assert actual.row_count == (None if is_large and name in GROUPED_TABLES else len(new)), name
