import random
import time
from concurrent.futures import CancelledError

import polars as pl
import pytest

from idr_platform.operations.run_planning import open_run
from idr_platform.pipeline.contracts import CONTRACTS
from idr_platform.pipeline.executor import Executor, execute_dry_run
from idr_platform.pipeline.gate.evaluation import HeldError
from idr_platform.pipeline.gate.measure import compute_max_device_degree
from idr_platform.pipeline.plan import plan_run
from idr_platform.pipeline.stage_reports import Stage
from idr_platform.pipeline.stage_runner import ContractError
from idr_platform.pipeline.stages import deterministic
from idr_platform.settings import load_project
from idr_platform.store.paths import StorePaths
from idr_platform.store.table_files import TableFileWriter
from idr_platform_tests.pipeline.partitioned.comparison import run_in_partitions
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.shop_project import build_visits_csv, create_shop, list_run_statuses

CRM_SOURCE = {
    "path": "crm",
    "key": "id",
    "columns": {"email": "email", "first_name": "given", "last_name": "family"},
}


def build_crm_csv(numbers):
    rng = random.Random(numbers[0])

    def generate_name():
        return "".join(rng.choice("bdklmnrst") + rng.choice("aeiou") for _ in range(4)).title()

    rows = (f"{number},pat{number}@fernhill.org,{generate_name()},{generate_name()}\n" for number in numbers)
    return "id,email,given,family\n" + "".join(rows)


def list_table_files(directory):
    return sorted(StorePaths(directory.project.directory).tables.glob("*"))


def test_executor_reports_each_stage_with_its_own_duration(tmp_path, monkeypatch):
    build_links = deterministic.build_links
    monkeypatch.setattr(deterministic, "build_links", lambda *args: time.sleep(0.3) or build_links(*args))
    reports = []

    create_shop(tmp_path, 3).run_pipeline(observer=reports.append)

    assert sorted(report.stage for report in reports) == sorted(set(Stage) - {Stage.RESOLVE_PARTITIONS})
    by_stage = {report.stage: report for report in reports}
    assert by_stage[Stage.LINK].seconds >= 0.3
    assert by_stage[Stage.BUILD_GOLDEN_RECORDS].contracts[0].row_count == 3
    assert by_stage[Stage.PUBLISH].counts["profiles"] == 3


def test_executor_sums_reports_over_partitions(tmp_path):
    reports = []

    run_in_partitions(create_shop(tmp_path, 30), observer=reports.append)

    row_counts = [(report.stage, report.contracts[0].row_count) for report in reports if report.contracts]
    assert [stage for stage, _ in row_counts] == list(CONTRACTS)
    assert dict(row_counts)[Stage.INGEST] == dict(row_counts)[Stage.ASSIGN_IDS] == 30


@pytest.mark.parametrize(
    "execute",
    [
        pytest.param(lambda shop: shop.run_pipeline(), id="run"),
        pytest.param(run_in_partitions, id="partitions"),
        pytest.param(lambda shop: execute_dry_run(plan_run(shop.project)), id="dry_run"),
    ],
)
def test_executor_rejects_contract_violation(tmp_path, monkeypatch, execute):
    invalid_table = pl.DataFrame({"signature": ["ana@fernhill.org"]})
    monkeypatch.setattr(deterministic.ComponentResult, "table", invalid_table)
    shop = create_shop(tmp_path, 3)

    with pytest.raises(ContractError, match="components failed the check table_contract") as error:
        execute(shop)

    assert "fernhill" not in str(error.value)
    assert list_table_files(shop) == []


def test_executor_stops_after_cancel(tmp_path):
    shop = create_shop(tmp_path, 3)
    with open_run(shop.project) as (plan, writer):
        executor = Executor(plan, writer)
        executor.cancel()
        with pytest.raises(CancelledError):
            executor.build_candidate()
    assert list_table_files(shop) == []


def test_executor_partitions_run_that_new_records_make_full(tmp_path):
    directory = ProjectDirectory(
        tmp_path, {"crm/1.csv": build_crm_csv(range(50))}, {"sources": {"crm": CRM_SOURCE}}
    )
    directory.run_pipeline()
    directory.write_files({"crm/2.csv": build_crm_csv(range(50, 290))}).run_pipeline()
    directory.write_files({"crm/3.csv": build_crm_csv(range(290, 320))})

    snapshot = directory.run_pipeline("memory_gb=0.0008")

    assert "outgrown the matching model; it ran in" in snapshot.state.reason
    assert snapshot.state.counts.profiles == 320 and snapshot.state.matching.model_version == 2


def test_dry_run_above_memory_budget_writes_nothing(tmp_path):
    settings = {"sources": {"crm": CRM_SOURCE}, "memory_gb": 0.0008}
    directory = ProjectDirectory(tmp_path, {"crm/1.csv": build_crm_csv(range(200))}, settings)
    directory.run_pipeline()
    directory.write_files({"crm/2.csv": build_crm_csv(range(200, 320))}).run_pipeline()
    files = list_table_files(directory)

    output = directory.run_cli("retract", "crm", "--dry-run").output

    assert "320 profiles" in output
    assert list_table_files(directory) == files


@pytest.mark.parametrize("memory_gb", [1, 0.00001])
@pytest.mark.parametrize("command", [["preview", "--set", "guards.ceiling=80"], ["run", "--verify"]])
def test_trial_candidate_is_written_outside_the_table_directory(tmp_path, monkeypatch, command, memory_gb):
    shop = create_shop(tmp_path, 5)
    shop.run_pipeline()
    shop.write_files({"web/more.csv": build_visits_csv([9])})
    stored_files, write_tables, files_during_run = list_table_files(shop), TableFileWriter.write_tables, []

    def record_files(*args):
        snapshot = write_tables(*args)
        files_during_run.append(list_table_files(shop))
        return snapshot

    monkeypatch.setattr(TableFileWriter, "write_tables", record_files)
    shop.run_cli(*command, "--set", f"memory_gb={memory_gb:f}")

    assert files_during_run == [stored_files]
    assert list_run_statuses(shop) == ["published"]
    assert not list(StorePaths(shop.project.directory).staging.rglob("*.parquet"))


def test_device_degree_ignores_order_identifier_types(tmp_path):
    shop = create_shop(tmp_path, 1)
    settings = load_project(shop.config, overrides=["identifiers.eu_order_id={}"]).settings
    rows = [(signature, "device_id", 0) for signature in range(3)]
    rows += [(signature, "email", 1) for signature in range(3)]
    rows += [(signature, "eu_order_id", 2 + signature) for signature in range(3)]
    schema = {"signature": pl.UInt32, "type": pl.Categorical, "identifier": pl.UInt32}

    assert "eu_order_id" in settings.types
    assert compute_max_device_degree(pl.DataFrame(rows, schema, orient="row"), settings) == 1


@pytest.mark.parametrize("execute", [lambda directory: directory.run_pipeline(), run_in_partitions])
def test_executor_holds_run_with_truncated_snapshot_file(tmp_path, execute):
    content = build_crm_csv(range(20))
    settings = {"sources": {"crm": CRM_SOURCE | {"snapshot": True}}}
    directory = ProjectDirectory(tmp_path, {"crm/1.csv": content}, settings)
    directory.run_pipeline()
    directory.write_files({"crm/2.csv": content[: content.index("pat17@")]})

    with pytest.raises(
        HeldError, match=r"`2\.csv` of the source `crm` ends in the middle of a row, and 3 records"
    ):
        execute(directory)

    assert len(directory.read_profiles()) == 20
