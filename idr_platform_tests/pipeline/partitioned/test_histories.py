"""Partitioned runs on stores with earlier and later runs."""

import polars as pl

from idr_platform.pipeline.memory_estimate import split_component_ranges
from idr_platform.pipeline.plan import plan_run
from idr_platform.settings import load_project
from idr_platform.store.tables import Table
from idr_platform_tests.pipeline.partitioned.comparison import run_in_partitions
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.shop_project import build_visits_csv, create_shop

NO_MATCHING = {"matching": {"enabled": False}, "gate": {"enabled": False}}
CRM = {"path": "crm", "columns": {"email": "email", "first_name": "given", "last_name": "family"}}


def build_crm_csv(people):
    return "email,given,family\n" + "".join(f"{','.join(person)}\n" for person in people)


def test_partitioned_run_removes_rows_missing_from_snapshot_source(tmp_path):
    people = [(f"pat{n}@fernhill.org", "Pat", "Doe") for n in range(20)]
    settings = {"sources": {"crm": CRM | {"key": "email", "snapshot": True}}, **NO_MATCHING}
    directory = ProjectDirectory(tmp_path, {"crm/1.csv": build_crm_csv(people)}, settings)
    directory.run_pipeline()
    ids = directory.read_keyring()
    run_in_partitions(directory.write_files({"crm/2.csv": build_crm_csv(people[1:])}))
    removed_id = ids.pop("crm/pat0@fernhill.org")
    assert directory.read_keyring() == ids
    assert directory.read_table("tombstones").select("profile_id", "reason").rows() == [
        (removed_id, "emptied")
    ]


def test_partitioned_run_keeps_id_of_edited_keyless_row_with_shared_email(tmp_path, monkeypatch):
    monkeypatch.setattr("idr_platform.pipeline.partitioned.identifier_edges.MAX_LOW_CARDINALITY", 3)
    names = ["Anna", "Boris", "Chloe", "Dmitri", "Edda", "Farid", "Greta", "Hugo", "Ines", "Jamal"]

    def build_staff_files(family):
        return {"crm/all.csv": build_crm_csv(("desk@fernhill.org", name, family) for name in names)}

    def read_ids_by_name():
        return dict(directory.read_table("golden_record").select("first_name", "profile_id").rows())

    directory = ProjectDirectory(tmp_path, build_staff_files(""), {"sources": {"crm": CRM}, **NO_MATCHING})
    directory.run_pipeline()
    before = read_ids_by_name()
    run_in_partitions(directory.write_files(build_staff_files("Thorsby")))
    assert len(before) == len(names) and read_ids_by_name() == before


def test_partitioned_run_infers_decimal_separator_from_whole_file(tmp_path):
    orders = pl.DataFrame({"total": ["9,50", *["1,250"] * 29]}).with_row_index("id")
    orders.with_columns(email=pl.lit("pat@fernhill.org")).write_parquet(tmp_path / "orders.parquet")
    source = {"path": "orders.parquet", "kind": "event", "key": "id"}
    sources = {"orders": source | {"columns": {"email": "email", "amount": "total"}}}
    directory = ProjectDirectory(tmp_path, {}, {"sources": sources, **NO_MATCHING})
    run_in_partitions(directory)
    assert directory.read_table("revenue")["revenue"].to_list() == [9.5 + 29 * 1.25]


def test_split_component_ranges_is_even_despite_number_gaps(tmp_path):
    shop = create_shop(tmp_path, 20, **NO_MATCHING)
    run_in_partitions(shop)
    grown = shop.write_files({"web/more.csv": build_visits_csv(range(20, 1_000))}).run_pipeline()
    assert grown.state.mode == "incremental"

    ranges = split_component_ranges(plan_run(load_project(shop.config, overrides=["memory_gb=0.0005"])))
    components = grown.scan_table(Table.RECORDS).collect()["component"]
    record_counts = [components.is_between(*bounds, closed="left").sum() for bounds in ranges]
    assert sum(record_counts) == 1_000 and max(record_counts) < 150
