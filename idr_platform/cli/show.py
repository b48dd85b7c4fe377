"""`idr show`."""

from datetime import datetime
from typing import Any

import click

from idr_platform.cli.options import as_of_option, with_project
from idr_platform.cli.text import format_cell, format_table
from idr_platform.core.formatting import format_count, to_json
from idr_platform.core.profile_lifecycle import ProfileChange
from idr_platform.errors import IdrError
from idr_platform.queries.profile import describe_profile
from idr_platform.queries.record_refs import format_record_ref
from idr_platform.queries.refs import require_ref
from idr_platform.settings import Project
from idr_platform.store.snapshot import read_current_snapshot

MAX_PROFILE_COUNT = 10
MAX_SECTION_LINES = 15
CHANGE_TEMPLATES = {
    ProfileChange.CREATED: "{profile_id} was created for {source}/{record_id}",
    ProfileChange.MERGED: "{profile_id} was merged into {other_profile_id}",
    ProfileChange.SPLIT: "{profile_id} took {source}/{record_id} from {other_profile_id}",
}


@click.command()
@click.argument("ref")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list with one object per profile.")
@as_of_option
@with_project
def show(project: Project, ref: str, as_json: bool, as_of: datetime | None) -> None:
    """Show the profile of REF: a record (crm/1042), an identifier (email:ana@example.com) or a profile id.

    If several profiles have the identifier, each of them is shown.
    """
    snapshot = read_current_snapshot(project.directory)
    if as_of:
        # Lazy, because it imports the pipeline.
        from idr_platform.queries.as_of import build_past_snapshot

        snapshot = build_past_snapshot(project, snapshot, as_of)
    ref_match = require_ref(ref, snapshot, project.settings)
    profile_ids = ref_match.profile_ids
    if not profile_ids:
        raise IdrError(f"That {ref_match.kind} is known, but is in no profile ({ref_match.note}).")
    profiles = [describe_profile(profile_id, snapshot) for profile_id in profile_ids[:MAX_PROFILE_COUNT]]
    if len(profile_ids) > 1:
        suffix = f"; these are the oldest {MAX_PROFILE_COUNT}" if len(profile_ids) > MAX_PROFILE_COUNT else ""
        click.echo(f"{len(profile_ids):,} profiles hold that identifier{suffix}.", err=True)
    click.echo(to_json(profiles) if as_json else "\n\n".join(map(_format_profile, profiles)))


def _format_profile(profile: dict[str, Any]) -> str:
    sources = ", ".join(f"{row['source']} {row['records']:,}" for row in profile["sources"])
    record_count = format_count(profile["record_count"], "record")
    lines = [f"Profile {format_cell(profile['profile_id'])}: {record_count} ({sources})"]
    for title, rows in _build_sections(profile).items():
        if not rows:
            continue
        shown = rows if title in ("Golden record", "Traits") else rows[:MAX_SECTION_LINES]
        total = profile["record_count"] if title == "Records" else len(rows)
        lines += ["", title, format_table(shown)]
        if total > len(shown):
            lines.append(f"  and {total - len(shown):,} more")
    return "\n".join(lines)


def _build_sections(profile: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the table rows of each section, by title."""
    origins = {row["field"]: format_record_ref(row) for row in profile["origins"]}
    return {
        "Golden record": [
            (name, value, origins.get(name))
            for name, value in profile["golden_record"].items()
            if value is not None
        ],
        "Other values seen": [
            (row["field"], row["value"], format_record_ref(row)) for row in profile["conflicts"]
        ],
        "Revenue": [
            (f"{row['revenue']:,.2f}", row["currency"], format_count(row["orders"], "order"))
            for row in profile["revenue"]
        ],
        "Traits": [(name, value) for name, value in profile["traits"].items() if value is not None],
        "Trait error": [(profile["trait_error"],)] if profile["trait_error"] else [],
        "Identifiers": [
            (
                row["type"],
                row["value"],
                format_count(row["records"], "record"),
                "shared, so it links nobody" if row["is_shared"] else "",
            )
            for row in profile["identifiers"]
        ],
        "Records": [(format_record_ref(row), row["time"], row["event"]) for row in profile["records"]],
        "Probabilistic matches": [
            (format_record_ref(row), format_record_ref(row, "other_"), f"{row['probability']:.3f}")
            for row in profile["guesses"]
        ],
        "Kept apart (see `idr why`)": [
            (
                format_record_ref(row),
                f"from {format_record_ref(row, 'other_')}",
                row["reason"],
                f"{row['type']}:{row['value']}" if row["type"] else f"score {row['probability']:.3f}",
            )
            for row in profile["kept_apart"]
        ],
        "Blocked values": [(row["type"], row["value"]) for row in profile["blocked"]],
        "History, newest first": [
            (
                format_time(row["time"]),
                f"snapshot {row['snapshot']}",
                CHANGE_TEMPLATES.get(row["change"], "{profile_id} {change}").format(**row),
            )
            for row in reversed(profile["history"])
        ],
        "Decisions": list(map(format_decision, profile["decisions"])),
    }


def format_decision(row: dict[str, Any]) -> tuple[object, ...]:
    """Return the table row for a result of `serialise_decision`."""
    statuses = [f"undone by {row['undone_by']}"] if row["undone_by"] else []
    if row["is_pending"]:
        statuses.append("awaiting `idr run`")
    return (
        row["decision"],
        format_time(row["time"]),
        row["author"],
        row["summary"],
        row["note"],
        ", ".join(statuses),
    )


def format_time(time: str | None) -> str:
    """Format an ISO 8601 `time` as a table cell."""
    return format_cell(time and datetime.fromisoformat(time))
