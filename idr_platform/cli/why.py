"""`idr why`."""

from typing import Any

import click

from idr_platform.cli.options import with_project
from idr_platform.cli.show import MAX_SECTION_LINES, format_decision
from idr_platform.cli.text import format_cell, format_table
from idr_platform.core.formatting import to_json
from idr_platform.queries.evidence import EvidenceClass
from idr_platform.queries.explanation import IDENTIFYING_FIELDS, explain_pair
from idr_platform.queries.profile_conflicts import ProfileConflict
from idr_platform.settings import Project
from idr_platform.store.snapshot import read_current_snapshot


@click.command()
@click.argument("ref")
@click.argument("other_ref", metavar="REF")
@click.option("--json", "as_json", is_flag=True, help="Print the explanation as JSON.")
@with_project
def why(project: Project, ref: str, other_ref: str, as_json: bool) -> None:
    """Show the evidence that links two records, identifiers or profiles, or why they are not linked."""
    explanation = explain_pair(ref, other_ref, read_current_snapshot(project.directory), project.settings)
    click.echo(to_json(explanation) if as_json else _format_explanation(explanation))


def format_conflict(conflict: ProfileConflict) -> list[str]:
    """Return one line that lists the conflicting fields, or no line if there are none."""
    fields = [
        f"{row['field']} {', '.join(row['values'])} against {', '.join(row['other_values'])}"
        for row in conflict
    ]
    return [f"Their profiles conflict: {'; '.join(map(format_cell, fields))}."] if fields else []


def format_weights(weights: dict[str, float]) -> str:
    return format_cell(", ".join(f"{field} {bits:+.1f}" for field, bits in weights.items()))


def _format_explanation(explanation: dict[str, Any]) -> str:
    subjects = " and ".join(format_cell(end["record"] or "that REF") for end in explanation["ends"])
    lines = (_format_match if explanation["is_same"] else _format_non_match)(explanation, subjects)
    if explanation["decisions"]:
        lines += ["", "Decisions", format_table(map(format_decision, explanation["decisions"]))]
    return "\n".join(lines)


def _format_match(explanation: dict[str, Any], subjects: str) -> list[str]:
    lines = [f"{subjects} are one person, in profile {format_cell(explanation['ends'][0]['profile_id'])}."]
    for step in explanation["chain"]:
        left = _format_timed_record(step["record"], step["time"])
        right = _format_timed_record(step["other_record"], step["other_time"])
        lines += ["", f"  {left} and {right}", f"    {_format_link(step)}"]
    if explanation["chain"]:
        lines += [
            "",
            "If that is wrong, `idr split` separates them, and `idr block` stops a value from linking.",
        ]
    return lines


def _format_timed_record(record: str, time: object) -> str:
    return f"{format_cell(record)} ({format_cell(time)})" if time else format_cell(record)


def _format_link(step: dict[str, Any]) -> str:
    if step["class"] == EvidenceClass.DECIDED:
        return f"decided: merged by decision {step['decision']}"
    if step["class"] == EvidenceClass.PROBABILISTIC:
        return (
            f"guessed: score {step['probability']:.3f}; bits of evidence: {format_weights(step['weights'])}"
        )
    return format_cell(f"observed: both state {step['type']}:{step['value']}")


def _format_non_match(explanation: dict[str, Any], subjects: str) -> list[str]:
    rows = [
        (
            end["record"],
            end["profile_id"] or "no profile",
            " ".join(format_cell(end[name]) for name in IDENTIFYING_FIELDS if end[name]),
        )
        for end in explanation["ends"]
    ]
    lines = [f"{subjects} are not linked.", format_table(rows), *format_conflict(explanation["conflict"])]

    details_by_message: dict[tuple[str, str, str], list[str]] = {}
    for row in explanation["obstacles"]:
        message = row["reason"], row["explanation"], row["remedy"]
        details = details_by_message.setdefault(message, [])
        if detail := _format_reason_detail(row):
            details.append(detail)
    for (reason, text, remedy), details in details_by_message.items():
        indented = format_table([line] for line in (*details[:MAX_SECTION_LINES], remedy))
        lines += ["", format_cell(f"{reason}: {text}"), indented]

    if score := explanation["score"]:
        pair = format_cell(f"{score['record']} and {score['other_record']}")
        lines += ["", f"Best score: {score['probability']:.3f}, for {pair}"]
        lines.append(f"  bits of evidence: {format_weights(score['weights'])}")
    return lines


def _format_reason_detail(reason: dict[str, Any]) -> str:
    """Return the identifier and the records that `reason` is about, or "" if it has neither."""
    parts = []
    if reason["type"]:
        parts.append(f"{reason['type']}:{reason['value']}")
    elif reason["probability"]:
        parts.append("a probabilistic match")
    if reason["other_record"]:
        parts.append(f"between {reason['record']} and {reason['other_record']}")
    return ", ".join(parts)
