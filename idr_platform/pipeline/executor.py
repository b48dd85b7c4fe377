"""The executor, through which every caller runs the stages. It always validates the table contracts.

It records no run and sends no alert: `operations.run` does that from its results.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.pipeline.gate.evaluation import TruncatedInput
from idr_platform.pipeline.memory_estimate import requires_partitions
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_graph import ScopeResolution, build_scope_tables, resolve_scope
from idr_platform.pipeline.stage_reports import Stage, StageObserver
from idr_platform.pipeline.stage_runner import StageRunner
from idr_platform.pipeline.stages.affected_components import (
    MOSTLY_NEW_REASON,
    AffectedComponents,
    find_affected_components,
)
from idr_platform.pipeline.stages.ingest import read_inputs
from idr_platform.pipeline.stages.publish import GateResult, evaluate_candidate, publish_candidate
from idr_platform.pipeline.stages.scope import Scope, load_scope
from idr_platform.pipeline.stages.snapshot import ResolvedRun, write_candidate
from idr_platform.store.erasure_log import list_unfinished_erasures
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.table_files import TableFileWriter
from idr_platform.store.writer import StoreWriter


@dataclass(frozen=True)
class Candidate:
    """A snapshot whose files are written, but that no manifest lists yet."""

    snapshot: Snapshot
    # The stored records whose id changes: source, record_id, former_id, profile_id.
    moved_records: pl.DataFrame
    truncated_inputs: list[TruncatedInput]


class Executor:
    """Executes `plan` in three steps: `build_candidate`, `evaluate_gate` and `publish_candidate`.

    `observer` receives a StageReport for each stage, in another thread, before the step returns.
    """

    def __init__(self, plan: Plan, writer: StoreWriter, observer: StageObserver | None = None) -> None:
        self.plan = plan
        self._writer = writer
        self._runner = StageRunner(observer)

    @property
    def failed_stage(self) -> Stage | None:
        """The stage that raised an error or violated a contract, if any did."""
        return self._runner.failed_stage

    def cancel(self) -> None:
        """Make the current step raise CancelledError after its current stage. Call it from any thread."""
        self._runner.cancel()

    def build_candidate(self) -> Candidate:
        """Resolve the plan and write its table files, which last until it is published or discarded."""
        # The files of a killed run or of an earlier candidate would otherwise occupy disk space.
        self.discard_candidate()
        return self._build_candidate(self._writer.create_file_writer())

    @contextmanager
    def open_trial_candidate(self) -> Iterator[Candidate]:
        """Build a candidate that cannot be published, with its files in a scratch directory for the block."""
        with self._writer.open_scratch_file_writer() as file_writer:
            yield self._build_candidate(file_writer)

    def discard_candidate(self) -> None:
        """Delete the files of a candidate that was neither published nor held."""
        self._writer.delete_unreferenced_files()

    def evaluate_gate(self, candidate: Candidate) -> GateResult:
        """Run the gate's checks on `candidate`. Writes nothing."""
        with self._runner as runner:
            return runner.run_stage(
                Stage.EVALUATE_GATE,
                evaluate_candidate,
                self.plan,
                candidate.snapshot,
                candidate.truncated_inputs,
            )

    def publish_candidate(self, gate_result: GateResult) -> Snapshot:
        """Serve the evaluated candidate, or store it as the held snapshot if `gate_result.is_held`.

        Returns that snapshot, or the served one if the plan has no work.
        """
        if gate_result.is_held:
            self._writer.hold_snapshot(gate_result.snapshot)
            return gate_result.snapshot
        with self._runner as runner:
            published = runner.run_stage(
                Stage.PUBLISH, publish_candidate, self.plan, gate_result.snapshot, self._writer
            )
        return published.snapshot

    def _build_candidate(self, file_writer: TableFileWriter) -> Candidate:
        if list_unfinished_erasures(self.plan.project.directory):
            raise IdrError("An erasure was interrupted. Run `idr run` to complete it.")
        _ = self.plan.attributes  # refuses an invalid trait before any input is read
        with self._runner as runner:
            resolved = self._resolve_plan(file_writer)
            written = runner.run_stage(
                Stage.WRITE_SNAPSHOT, write_candidate, self.plan, resolved, file_writer
            )
        return Candidate(written.snapshot, resolved.rows.moved_records, resolved.ingested.truncated_inputs)

    def _resolve_plan(self, file_writer: TableFileWriter) -> ResolvedRun:
        """Choose between one scope and partitions before any stored evidence is loaded, and resolve it."""
        plan, runner = self.plan, self._runner
        if requires_partitions(plan, is_full=plan.full_run_reason is not None):
            affected = AffectedComponents(plan.full_run_reason or MOSTLY_NEW_REASON, retrain=plan.retrain)
            return self._resolve_partitions(affected, file_writer)

        ingested = runner.run_stage(Stage.INGEST, read_inputs, plan, plan.source_inputs)
        affected = runner.run_stage(Stage.SELECT_COMPONENTS, find_affected_components, plan, ingested)
        # The new records can make the run full, for example if the matching model must be retrained.
        if affected.is_full and not plan.full_run_reason and requires_partitions(plan, is_full=True):
            del ingested
            return self._resolve_partitions(affected, file_writer)

        scope = runner.run_stage(Stage.LOAD_SCOPE, load_scope, plan, affected, ingested)
        del ingested  # the scope has a copy of its evidence
        rows = build_scope_tables(runner, plan, scope)
        return ResolvedRun(affected, scope.ingested, rows, stored_records=scope.stored_records)

    def _resolve_partitions(self, affected: AffectedComponents, file_writer: TableFileWriter) -> ResolvedRun:
        # Imported here because most runs are not partitioned.
        from idr_platform.pipeline.partitioned.run import resolve_partitions

        runner = self._runner
        return runner.run_stage(
            Stage.RESOLVE_PARTITIONS,
            resolve_partitions,
            self.plan,
            affected,
            file_writer,
            runner.forward_report,
        )


def execute_dry_run(plan: Plan, scope: Scope | None = None) -> ScopeResolution:
    """Run the stages of `plan` up to the keyring, in memory. Needs no lock and writes nothing.

    If a real run would be partitioned, this resolves only the affected components, with the stored matching
    model. Pass the `scope` of an earlier dry run that affects the same components to avoid loading it again.
    """
    with StageRunner(log_durations=False) as runner:
        if scope is None:
            ingested = runner.run_stage(Stage.INGEST, read_inputs, plan, plan.source_inputs)
            affected = runner.run_stage(
                Stage.SELECT_COMPONENTS,
                find_affected_components,
                plan,
                ingested,
                allow_full_run=not requires_partitions(plan, is_full=True),
            )
            scope = runner.run_stage(Stage.LOAD_SCOPE, load_scope, plan, affected, ingested)
        return resolve_scope(runner, plan, scope)
