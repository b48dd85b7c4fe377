"""`idr access` and `idr erase`."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from idr_platform.cli.dagster_reporting import report_to_dagster
from idr_platform.cli.decide import author_option, confirm_action, dry_run_option, note_option, yes_option
from idr_platform.cli.options import with_projects
from idr_platform.cli.text import format_cell, format_table
from idr_platform.core.formatting import format_count, to_json
from idr_platform.errors import IdrError
from idr_platform.operations.tasks import run_tasks_after_erasure
from idr_platform.privacy.access import export_subject_data
from idr_platform.privacy.brands import find_in_brands
from idr_platform.privacy.candidates import Candidate
from idr_platform.privacy.data_subject import DataSubject, SubjectRequest, find_data_subject
from idr_platform.privacy.erase import NO_DATA_MESSAGE, erase_subject, plan_erasure
from idr_platform.privacy.receipt import ErasureReceipt, write_receipts
from idr_platform.privacy.recovery import finish_erasures
from idr_platform.privacy.related_profiles import RelatedProfile
from idr_platform.settings import Project
from idr_platform.store.writer import open_writer

MAX_LISTED_VALUES = 20
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)

refs_argument = click.argument("refs", metavar="REF...", nargs=-1, required=True)
all_brands_option = click.option(
    "--all-brands", is_flag=True, help="Look for the identifiers in every brand."
)
include_option = click.option(
    "--include",
    "included_ids",
    metavar="CANDIDATE",
    multiple=True,
    help="Treat this listed candidate row as the person's. Can be repeated.",
)


@click.command()
@refs_argument
@include_option
@click.option("--out", type=OUTPUT_FILE, help="Write to this file, which only you can read.")
@all_brands_option
@with_projects
def access(
    projects: list[Project],
    refs: Sequence[str],
    included_ids: Sequence[str],
    out: Path | None,
    all_brands: bool,
) -> None:
    """Export one person's data, and where it was sent, as JSON with one object per brand.

    Give several REFs if the person has several profiles.
    """
    projects = _select_projects(projects, all_brands)
    subjects = find_in_brands(projects, SubjectRequest(refs, included_ids), find_data_subject)
    for subject in subjects:
        if notice := _format_exclusions(subject.related_profiles, subject.candidates):
            click.echo(f"Not exported{_format_brand(subject.project.brand, projects)}:\n{notice}", err=True)
    documents = [export_subject_data(subject) for subject in subjects if subject.has_data]
    if not documents:
        raise IdrError(NO_DATA_MESSAGE)
    if out is None:
        click.echo(to_json(documents))
        return
    with open(out, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if out.is_file():
            out.chmod(0o600)  # the mode of `os.open` does not apply to an existing file
        click.echo(to_json(documents), file)


@click.command()
@refs_argument
@include_option
@click.option("--request-deletion", is_flag=True, help="Have the next sync ask Klaviyo to delete them too.")
@click.option(
    "--receipt", "receipt_path", type=OUTPUT_FILE, help="Also write the whole receipt to this file, as JSON."
)
@all_brands_option
@note_option
@author_option
@yes_option
@dry_run_option
@with_projects
def erase(
    projects: list[Project],
    refs: Sequence[str],
    included_ids: Sequence[str],
    receipt_path: Path | None,
    all_brands: bool,
    yes: bool,
    dry_run: bool,
    **options: Any,
) -> None:
    """Erase one person from the store and from every snapshot, immediately and permanently.

    Give several REFs if the person has several profiles.
    """
    projects = _select_projects(projects, all_brands)
    receipts = _ReceiptWriter(None if dry_run else receipt_path, projects)
    for project in [] if dry_run else projects:
        with open_writer(project.directory, lambda: click.echo("Waiting for a run to end.", err=True)):
            finish_erasures(project, receipts.add_receipt)
    subjects = find_in_brands(projects, SubjectRequest(refs, included_ids), plan_erasure)
    for subject in subjects:
        if subject.has_data:
            click.echo(_format_plan(subject, projects))
        elif subject.previous_erasures:
            receipts.add_previous_erasure(subject)
        elif subject.candidates:
            click.echo(_format_exclusions([], subject.candidates))
    if not any(subject.has_data or subject.previous_erasures for subject in subjects):
        raise IdrError(NO_DATA_MESSAGE)
    if dry_run:
        return
    if any(subject.has_data for subject in subjects):
        confirm_action("Erase them? This cannot be undone", yes=yes, default=False)
    for subject in subjects:
        if subject.has_data:
            erase_subject(subject, on_receipt=receipts.add_receipt, **options)
        if subject.has_data or subject.previous_erasures:
            report_to_dagster(subject.project)
            run_tasks_after_erasure(subject.project)


class _ReceiptWriter:
    """Prints each receipt as it is produced, and keeps the receipt file up to date."""

    def __init__(self, path: Path | None, projects: list[Project]) -> None:
        self._path, self._projects = path, projects
        self._receipts: dict[str, ErasureReceipt] = {}
        if path:
            # Checked before anything is erased, because a receipt cannot be produced again.
            if path.exists() and not path.is_file():
                raise IdrError(f"--receipt must be a regular file, and {path} is not.")
            try:
                tempfile.TemporaryFile(dir=path.parent).close()
            except OSError as error:
                raise IdrError(f"--receipt cannot be written in {path.parent}: {error.strerror}.") from None

    def add_receipt(self, receipt: ErasureReceipt) -> None:
        self._save_receipt(receipt)
        click.echo(_format_receipt(receipt, self._projects))

    def add_previous_erasure(self, subject: DataSubject) -> None:
        """Report that `subject` is already erased, with the candidates that remain."""
        erasure = subject.previous_erasures[-1]
        if completed := self._receipts.get(erasure.id):
            # This command completed it, and has printed the rest of the receipt.
            self._save_receipt(replace(completed, candidates=subject.candidates))
            if subject.candidates:
                click.echo(f"Not erased:\n{_format_exclusions([], subject.candidates)}")
        else:
            brand, candidates = subject.project.brand, subject.candidates
            self.add_receipt(
                ErasureReceipt(brand, erasure.id, erasure.time, candidates=candidates, already_erased=True)
            )

    def _save_receipt(self, receipt: ErasureReceipt) -> None:
        self._receipts[receipt.erasure] = receipt
        if self._path:
            write_receipts(self._path, list(self._receipts.values()))


def _select_projects(projects: list[Project], all_brands: bool) -> list[Project]:
    if all_brands and click.get_current_context().params["brand"]:
        raise IdrError("--all-brands cannot be combined with --brand or IDR_BRAND.")
    if len(projects) > 1 and not all_brands:
        brands = ", ".join(project.brand for project in projects)
        raise IdrError(f"Choose --all-brands, or one with --brand: {brands}.")
    return projects


def _format_brand(brand: str, projects: list[Project]) -> str:
    return f" in brand {brand}" if len(projects) > 1 else ""


def _format_values(values: list[str]) -> str:
    """Join the first MAX_LISTED_VALUES of `values`, and count the rest."""
    omitted_count = len(values[MAX_LISTED_VALUES:])
    return ", ".join(values[:MAX_LISTED_VALUES]) + (f" and {omitted_count:,} more" if omitted_count else "")


def _format_exclusions(related_profiles: list[RelatedProfile], candidates: list[Candidate]) -> str:
    """List what may be the subject's but is not covered, or return an empty string."""
    lines = []
    if related_profiles:
        lines.append("Other profiles that may be the same person. To cover one, give its id as another REF:")
        lines.append(format_table((profile.profile_id, profile.reason) for profile in related_profiles))
    if candidates:
        lines.append(
            "Candidate rows that may belong to this person. To cover one, repeat the command with its option:"
        )
        lines.append(
            format_table(
                (f"--include {shlex.quote(each.id)}", each.reason.description) for each in candidates
            )
        )
    return "\n".join(lines)


def _format_plan(subject: DataSubject, projects: list[Project]) -> str:
    def format_identifiers(*, is_shared: bool) -> str:
        return _format_values(
            [":".join(identifier) for identifier in subject.list_identifiers(is_shared=is_shared)]
        )

    record_counts = subject.count_records_by_source()
    rows = [
        ("Records", ", ".join(f"{source} {count:,}" for source, count in record_counts.items())),
        ("Probabilistic matches", _format_values(subject.probabilistic_records)),
        ("Quarantined rows", subject.quarantine.height),
        ("Received payloads", len(subject.received_payloads)),
        ("Identifiers", format_identifiers(is_shared=False)),
        ("Kept for other people", format_identifiers(is_shared=True)),
    ]
    profiles = ", ".join(f"profile {format_cell(profile_id)}" for profile_id in subject.profile_ids)
    lines = [
        f"To erase{_format_brand(subject.project.brand, projects)}: {profiles or 'rows in no profile'}",
        format_table(row for row in rows if row[1]),
        _format_exclusions(subject.related_profiles, subject.candidates),
    ]
    return "\n".join(filter(None, lines))


def _format_receipt(receipt: ErasureReceipt, projects: list[Project]) -> str:
    brand = _format_brand(receipt.brand, projects)
    rows = [
        (
            file.source,
            file.file,
            format_count(len(file.record_ids), "record"),
            _format_values(file.record_ids),
        )
        for file in receipt.upstream
    ]
    rows += [(row.source, row.file, "in quarantine", f"line {row.line}") for row in receipt.quarantined_rows]
    if receipt.already_erased:
        lines = [f"Already erased{brand}, as erasure {receipt.erasure} at {receipt.time[:16]} UTC."]
    else:
        lines = [f"\nErased{brand}, as erasure {receipt.erasure}."]
    if rows:
        lines += ["You must still delete these upstream:", format_table(rows)]
    if receipt.destinations:
        lines.append(f"`idr sync` removes them from: {', '.join(receipt.destinations)}.")
    if exclusions := _format_exclusions(receipt.related_profiles, receipt.candidates):
        lines += ["Not erased:", exclusions]
    return "\n".join(lines)
