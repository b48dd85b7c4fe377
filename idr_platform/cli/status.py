"""`idr status`."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import click

from idr_platform.cli.options import brand_option, config_option, environment_option
from idr_platform.cli.text import format_table
from idr_platform.errors import IdrError
from idr_platform.operations.status import HealthCheck, Severity, check_health
from idr_platform.settings import Project, load_project, load_projects
from idr_platform.store.journal.errors import JournalError

READ_ERRORS = (IdrError, OSError, JournalError)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each check's metrics.")
@config_option
@brand_option
@environment_option
def status(as_json: bool, config: Path, brand: str | None, environment: str) -> None:
    """Report on the store's files, the snapshot, held runs, the disk, syncs, the warehouse and the daemon.

    Exits with 0 if all is well, 1 on a warning, and 2 if something is critical.
    """
    try:
        if brand:
            projects = {brand: load_project(config, brand=brand, environment=environment)}
        else:
            projects = load_projects(config, environment=environment)
        brands = {name: _check_project(project) for name, project in projects.items()}
    except READ_ERRORS as error:
        # An ordinary error exits with 1, which a monitor would read as a warning.
        brands = {brand or "all": [HealthCheck("settings", Severity.CRITICAL, str(error))]}
    max_severity = max(check.severity for checks in brands.values() for check in checks)
    click.echo(_format_json(max_severity, brands) if as_json else _format_text(max_severity, brands))
    sys.exit(int(max_severity))


def _check_project(project: Project) -> list[HealthCheck]:
    try:
        return check_health(project, datetime.now(UTC))
    except READ_ERRORS as error:
        return [HealthCheck("store", Severity.CRITICAL, f"cannot be read: {error}")]


def _format_text(max_severity: Severity, brands: dict[str, list[HealthCheck]]) -> str:
    failing_names = [check.name for checks in brands.values() for check in checks if check.severity]
    lines = [f"{max_severity.name}: {', '.join(dict.fromkeys(failing_names)) or 'all is well'}"]
    for brand, checks in brands.items():
        if len(brands) > 1:
            lines.append(f"Brand {brand}")
        lines.append(
            format_table((check.severity.name.lower(), check.name, check.summary) for check in checks)
        )
    return "\n".join(lines)


def _format_json(max_severity: Severity, brands: dict[str, list[HealthCheck]]) -> str:
    document = {
        brand: {
            check.name: {"status": check.severity.name.lower(), "summary": check.summary, **check.metrics}
            for check in checks
        }
        for brand, checks in brands.items()
    }
    return json.dumps({"status": max_severity.name.lower(), "brands": document}, indent=2)
