"""`idr run`."""

import gc
import logging
import os
import sys
import time

import click

from idr_platform.cli.options import set_option, with_projects
from idr_platform.cli.text import format_table
from idr_platform.errors import IdrError
from idr_platform.operations.alerts.incidents import send_pending_alerts
from idr_platform.operations.alerts.run_reporting import report_idle_run
from idr_platform.operations.run_planning import open_run
from idr_platform.operations.tasks import run_tasks_around_run
from idr_platform.pipeline.findings import list_findings
from idr_platform.pipeline.gate.evaluation import HELD_EXIT_CODE, HeldError, describe_hold, read_check_results
from idr_platform.pipeline.plan import Plan
from idr_platform.settings import Project
from idr_platform.store.journal.errors import JournalUnavailableError
from idr_platform.store.run_metrics import CheckLevel
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.writer import StoreWriter

logger = logging.getLogger("idr_platform")


@click.command()
@click.option("--full", is_flag=True, help="Resolve all stored evidence again, not only what is new.")
@click.option("--retrain", is_flag=True, help="Also train the matching model again.")
@click.option(
    "--verify",
    is_flag=True,
    help="Publish nothing; verify the checksums, and that the snapshot equals a rebuild.",
)
@set_option
@with_projects
def run(projects: list[Project], full: bool, retrain: bool, verify: bool) -> None:
    """Read what is new in the sources, resolve it, and publish a snapshot.

    Exits with 1 if a run fails, and with 3 if the gate holds one.
    """
    configure_progress_logging()
    exit_codes = []
    for project in projects:
        if len(projects) > 1:
            click.echo(f"Brand {project.brand}")
        # A failure in one brand does not stop the others.
        try:
            if verify:
                verify_project(project)
            else:
                with run_tasks_around_run(project, click.echo):
                    run_project(project, full=full, retrain=retrain)
        except HeldError as error:
            click.echo(error)
            exit_codes.append(HELD_EXIT_CODE)
        except (IdrError, OSError, JournalUnavailableError) as error:
            click.ClickException(str(error)).show()
            exit_codes.append(1)
    if exit_codes:
        sys.exit(min(exit_codes))


def run_project(project: Project, *, full: bool = False, retrain: bool = False) -> None:
    """Execute a run as a Dagster job if there is work, and print its summary. Raises HeldError if held."""
    start_time = time.monotonic()
    with open_run(project, full=full, retrain=retrain) as (plan, writer):
        if plan.held and plan.is_already_held and not (full or retrain):
            send_pending_alerts(project)
            raise HeldError(f"Nothing is new. {describe_hold(plan.held)}")
        if not plan.has_work:
            report_idle_run(project, plan.base)
            is_rolled_back = plan.base and plan.base.number != plan.served_number
            note = ", which is a rollback; `idr approve` ends it" if is_rolled_back else ""
            click.echo(f"Nothing is new since snapshot {plan.served_number}{note}.")
            return
        snapshot = _execute_plan(plan, writer)
    click.echo(format_run_summary(snapshot, time.monotonic() - start_time))
    for _, finding, description in list_findings(snapshot.state, project.settings):
        consequence = " Until then, `idr sync` sends only removals." if finding.blocks_additions else ""
        click.echo(f"Warning: {description}.{consequence}")


def verify_project(project: Project) -> None:
    """Print that the snapshot equals a rebuild, or raise IdrError with the differences."""
    from idr_platform.operations.verification import verify_snapshot

    if differences := verify_snapshot(project):
        raise IdrError(
            f"The snapshot differs from a rebuild: {'; '.join(differences)}. Run `idr run --full`."
        )
    click.echo("The snapshot equals a rebuild.")


def configure_progress_logging() -> None:
    """Print the package's INFO messages to stderr."""
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)


def format_run_summary(snapshot: Snapshot, seconds: float) -> str:
    """Format the counts and warnings of a published `snapshot`, whose run took `seconds`."""
    state, counts = snapshot.state, snapshot.state.counts
    records_per_profile = (counts.records - counts.without_profile) / max(counts.profiles, 1)
    refusals = ", ".join(f"{reason} {count:,}" for reason, count in counts.refusals.items())
    unusable = ", ".join(
        f"{column.removeprefix('id:')} {count:,}" for column, count in state.unusable_counts.items()
    )
    optional_rows = [
        ("Links refused", sum(counts.refusals.values()), f"{refusals}; see `idr export refusals`"),
        ("Unplaced events", counts.without_profile, "see `idr export unplaced`"),
        ("Unusable values", sum(state.unusable_counts.values()), unusable),
        ("Filtered rows", sum(load.filtered_count for load in state.loads.values()), "excluded by `filter`"),
        ("Quarantined rows", counts.quarantined, "see `idr export quarantine`"),
    ]
    rows = [
        ("Records", counts.records, f"{state.new_record_count:,} read in this run"),
        ("Profiles", counts.profiles, f"{records_per_profile:.1f} records each"),
        *((label, count, note) for label, count, note in optional_rows if count),
    ]
    width = max(len(f"{count:,}") for _, count, _ in rows)
    return "\n".join(
        [
            f"Published snapshot {snapshot.number} in {seconds:.1f} s. "
            f"The run was {state.mode}: {state.reason}.",
            format_table((label, f"{count:>{width},}", note) for label, count, note in rows),
            *_describe_training(snapshot),
            *(f"Warning: {result.summary}." for result in read_check_results(snapshot, CheckLevel.WARN)),
        ]
    )


def _execute_plan(plan: Plan, writer: StoreWriter) -> Snapshot:
    """Start the stages in a thread, import Dagster meanwhile, and let its job record and publish the run."""
    # Imported objects live until exit, so scanning them for garbage, now and at exit, is wasted time.
    gc.disable()
    _configure_allocator()
    try:
        from idr_platform.pipeline.background import BackgroundRun

        with BackgroundRun(plan, writer) as background_run:
            # Reading uses every core. The later stages leave one free for this import.
            background_run.wait_for_first_stage()
            from idr_platform.orchestration.launch import materialise_run

            gc.freeze()
            gc.enable()
            return materialise_run(background_run)
    finally:
        gc.enable()


def _configure_allocator() -> None:
    """Reduce page faults, which take a quarter of a large run. Call this before polars is imported."""
    os.environ.setdefault("POLARS_THP", "1")
    os.environ.setdefault(
        "_RJEM_MALLOC_CONF", f"narenas:{max((os.cpu_count() or 1) // 2, 1)},muzzy_decay_ms:0"
    )


def _describe_training(snapshot: Snapshot) -> list[str]:
    """Return the lines about the matching model, if the run of `snapshot` trained one."""
    matching = snapshot.state.matching
    if matching.trained_in_snapshot != snapshot.number or not matching.trained_on:
        return []
    lines = [f"Trained matching model {matching.model_version} on {matching.trained_on:,} named records."]
    if matching.skipped_blocks:
        lines.append("Some blocks were too large to compare; see `idr model`.")
    return lines
