"""The job and schedule that compare the published profiles with a rebuild."""

from collections.abc import Mapping

import dagster as dg

from idr_platform.operations.verification import NotComparableError, verify_snapshot
from idr_platform.orchestration.automation import Triggers, group_by_cron
from idr_platform.orchestration.errors import convert_errors
from idr_platform.orchestration.job import BRAND_TAG
from idr_platform.settings import Project

VERIFY_JOB = "verify_identities"


def build_verification(triggers: Triggers, projects: Mapping[str, Project]) -> dg.Definitions:
    @dg.op
    def idr_compare_with_rebuild(context: dg.OpExecutionContext) -> None:
        """Fail, and send an alert, if a file is damaged or the snapshot differs from a rebuild."""
        differences = []
        with convert_errors():
            for brand, project in triggers.load_projects().items():
                try:
                    if context.run.tags.get(BRAND_TAG, brand) == brand:
                        differences += [f"{brand}: {line}" for line in verify_snapshot(project)]
                except NotComparableError as error:
                    context.log.warning(f"{brand} was not compared. {error}")
        if differences:
            raise dg.Failure("; ".join(differences), allow_retries=False)

    @dg.job(name=VERIFY_JOB, executor_def=dg.in_process_executor)
    def verify_identities() -> None:
        """Check that the result of the incremental runs equals a rebuild. Nothing is published."""
        idr_compare_with_rebuild()

    def build_schedule(name: str, cron: str, brands: list[str]) -> dg.ScheduleDefinition:
        return dg.ScheduleDefinition(
            name,
            job=verify_identities,
            cron_schedule=cron,
            execution_fn=lambda _: [dg.RunRequest(tags={BRAND_TAG: brand}) for brand in brands],
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )

    groups = group_by_cron(projects, "idr_verify_schedule", lambda automation: automation.verify_schedule)
    return dg.Definitions(jobs=[verify_identities], schedules=[build_schedule(*group) for group in groups])
