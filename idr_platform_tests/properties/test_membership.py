import random
from itertools import groupby

import networkx as nx
import pytest

from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.properties import generated_datasets
from idr_platform_tests.properties.oracle import resolve_with_oracle


def resolve_records(path, records, **sections):
    directory = ProjectDirectory(
        path, generated_datasets.to_csv_files(records, "all"), generated_datasets.build_settings(**sections)
    )
    directory.run_pipeline()
    return directory


@pytest.mark.parametrize("seed", range(3))
def test_profiles_equal_the_oracle(tmp_path, seed):
    records = generated_datasets.generate_records(seed, 400)
    directory = resolve_records(tmp_path, records)

    records_by_group = groupby(records, key=lambda record: record["id"].split("-")[0])
    assert directory.read_profiles() == sorted(
        profile for _, rows in records_by_group for profile in resolve_with_oracle(list(rows))
    )
    reasons = {
        "blocked_value",
        "shared_identifier",
        "profile_limit",
        "conflicting_person",
        "uncorroborated",
        "component_ceiling",
    }
    assert set(directory.read_table("refusals")["reason"]) == reasons


def test_profiles_equal_the_oracle_with_a_unique_source(tmp_path):
    records = generated_datasets.generate_records(5, 200)
    sources = generated_datasets.build_settings()["sources"]
    sources["crm"]["unique"] = True
    directory = resolve_records(tmp_path, records, sources=sources)

    records_by_group = groupby(records, key=lambda record: record["id"].split("-")[0])
    assert directory.read_profiles() == sorted(
        profile for _, rows in records_by_group for profile in resolve_with_oracle(list(rows), "crm")
    )
    assert "unique_source" in set(directory.read_table("refusals")["reason"])


def test_profiles_equal_networkx_components_with_guards_disabled(tmp_path):
    records = generated_datasets.generate_records(7, 200)
    graph = nx.Graph()
    for record in records:
        graph.add_edges_from(
            (generated_datasets.get_record_key(record), (name, record[name]))
            for name in generated_datasets.TYPES
            if record[name]
        )
        if record["source"] == "crm" or record["first_name"] or record["date_of_birth"]:
            graph.add_node(generated_datasets.get_record_key(record))
    expected = [
        sorted(node for node in nodes if isinstance(node, str)) for nodes in nx.connected_components(graph)
    ]

    assert resolve_records(tmp_path, records, guards={"enabled": False}).read_profiles() == sorted(expected)


def test_row_order_changes_neither_profiles_nor_golden_records_nor_refusals(tmp_path):
    records = generated_datasets.generate_records(11, 150)
    one = resolve_records(tmp_path / "one", records)
    other = resolve_records(tmp_path / "other", random.Random(0).sample(records, len(records)))

    assert one.read_tables_without_ids() == other.read_tables_without_ids()


def test_every_value_in_several_profiles_has_a_refusal(tmp_path):
    directory = resolve_records(tmp_path, generated_datasets.generate_records(13, 200))
    refused = {
        (type_, value) for type_, value in directory.read_table("refusals").select("type", "value").rows()
    }

    profile_ids_by_value = {}
    for profile_id, type_, value in (
        directory.read_table("identifiers").select("profile_id", "type", "value").rows()
    ):
        if type_ not in (
            "anonymous_id",
            "device_id",
        ):  # these also follow sign-ins from one profile to another
            profile_ids_by_value.setdefault((type_, value), set()).add(profile_id)
    split_values = {value for value, profiles in profile_ids_by_value.items() if len(profiles) > 1}
    assert len(split_values) > 100
    assert split_values <= refused


def test_every_row_is_in_the_keyring_or_a_duplicate_or_in_quarantine(tmp_path):
    records = generated_datasets.generate_records(17, 50)
    files = generated_datasets.to_csv_files(records, "a") | generated_datasets.to_csv_files(records[:40], "b")
    files["crm/a.csv"] += "x1" + ",too many" * 20 + "\n"
    directory = ProjectDirectory(tmp_path, files, generated_datasets.build_settings())
    directory.run_pipeline()

    metrics = {metric: value for metric, _, value in directory.read_table("metrics").rows()}
    assert set(directory.read_keyring()) == set(map(generated_datasets.get_record_key, records))
    assert (metrics["records"], metrics["repeated_rows"], metrics["quarantined_rows"]) == (
        len(records),
        40,
        1,
    )
