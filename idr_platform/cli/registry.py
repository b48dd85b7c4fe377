"""The `idr registry` commands."""

import functools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from idr_platform.cli.decide import author_option, note_option
from idr_platform.cli.options import Command, with_project
from idr_platform.cli.text import format_cell, format_table
from idr_platform.core.formatting import format_count
from idr_platform.errors import IdrError
from idr_platform.operations import registry_quarantine
from idr_platform.operations.tasks import update_privacy_log_or_warn
from idr_platform.queries.registry_quarantine import list_quarantined_records
from idr_platform.settings import Project
from idr_platform.settings.sources import to_column_list
from idr_platform.sources.readers.table import fold_column_name
from idr_platform.sources.registry import entity_import
from idr_platform.sources.registry.editor import RegistryEditor, edit_registry, read_registry_state
from idr_platform.sources.registry.listing import list_entities, list_senders
from idr_platform.store.decision_subjects import DecisionKind, EntitySubject, format_record_key

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
replace_option = click.option(
    "--replace", is_flag=True, help="Change a key that is already mapped or blocked."
)


@click.group()
def registry() -> None:
    """Manage the registry of organisations and its quarantine. ENTITY is an id or a name."""


def build_edit_command(change: Callable[..., str | None]) -> Command:
    """Wrap `change`, which takes a RegistryEditor and may return text to print, as a command."""

    @note_option
    @author_option
    @with_project
    @functools.wraps(change)
    def run_command(project: Project, note: str | None, author: str, **arguments: Any) -> None:
        with edit_registry(project, author, note) as editor:
            result = change(editor, **arguments)
        update_privacy_log_or_warn(project)
        if result:
            click.echo(result)
        _report_decisions(editor.decision_numbers)

    return run_command


@registry.command("add")
@click.argument("name")
@click.option("--id", "entity_id", help="Its id in a trusted source. Default: generated.")
@build_edit_command
def add_entity(editor: RegistryEditor, name: str, entity_id: str | None) -> str:
    """Register an entity, or rename one, and print its id."""
    return editor.register_entity(name, entity_id)


@registry.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@replace_option
@build_edit_command
def import_entities(editor: RegistryEditor, file: Path, replace: bool) -> str:
    """Register the entities in a CSV or Excel file, with their mappings: all rows or none."""
    rows = entity_import.read_rows(file, editor.state.settings)
    tombstoned_count = entity_import.import_rows(editor, rows, replace=replace)
    counts = Counter(change.kind for change in editor.changes)
    entities = [change for change in editor.changes if isinstance(change, EntitySubject)]
    fields = sorted({name for entity in entities for name in entity.fields})
    return (
        f"Read {format_count(len(rows), 'row')}. New or changed entities: {counts[DecisionKind.ENTITY]:,}; "
        f"mappings: {counts[DecisionKind.MAPPING]:,}."
        + f" Rows of merged or blocked entities: {tombstoned_count:,}." * bool(tombstoned_count)
        + f" Kept as fields, which no look-up uses: {format_cell(', '.join(fields))}." * bool(fields)
    )


@registry.command("map")
@click.argument("table")
@click.argument("key", nargs=-1, required=True)
@click.option("--to", "entity", required=True, metavar="ENTITY")
@replace_option
@build_edit_command
def map_key(editor: RegistryEditor, table: str, key: tuple[str, ...], entity: str, replace: bool) -> None:
    """Map a KEY of TABLE to an entity. This also applies to quarantined records."""
    editor.map_key(table, key, entity, replace=replace)


@registry.command("merge")
@click.argument("entity")
@click.option("--into", required=True, metavar="ENTITY")
@build_edit_command
def merge_entity(editor: RegistryEditor, entity: str, into: str) -> None:
    """Redirect an entity, with its records and mappings, to another."""
    editor.merge_entity(entity, into)


@registry.command("block")
@click.argument("subject", metavar="ENTITY | TABLE")
@click.argument("key", nargs=-1)
@build_edit_command
def block_entity_or_key(editor: RegistryEditor, subject: str, key: tuple[str, ...]) -> None:
    """Quarantine the records of an entity, or those with a KEY of TABLE."""
    if key:
        editor.map_key(subject, key, None, replace=True)
    else:
        editor.block_entity(subject)


@registry.command("deny")
@click.argument("sender")
@build_edit_command
def deny_sender(editor: RegistryEditor, sender: str) -> None:
    """Never trust an address, or a domain, that sends for many entities."""
    editor.deny_sender(sender)


@registry.command("assign")
@click.argument("record")
@click.option("--to", "entity", required=True, metavar="ENTITY")
@note_option
@author_option
@with_project
def assign_record(project: Project, record: str, entity: str, note: str | None, author: str) -> None:
    """Assign RECORD (source/record_id) to an entity, and approve its sender."""
    source, _, record_id = record.partition("/")
    assigned = registry_quarantine.assign_record_to_entity(
        project, (source, record_id), entity, author=author, note=note
    )
    update_privacy_log_or_warn(project)
    click.echo(f"{format_cell(record)} belongs to {assigned.entity_id}.")
    if assigned.sender:
        click.echo(f"Its sender's standing: {assigned.sender}.")
    _report_decisions(assigned.decisions)


@registry.command("enter")
@click.argument("source")
@click.argument("values", nargs=-1, required=True, metavar="COLUMN=VALUE...")
@click.option("--to", "entity", metavar="ENTITY", help="Default: by the source's look-ups.")
@author_option
@with_project
def enter_record(
    project: Project, source: str, values: tuple[str, ...], entity: str | None, author: str
) -> None:
    """Add a record manually."""
    if not all("=" in value for value in values):
        raise IdrError("Write each value as COLUMN=VALUE.")
    cells = dict(value.split("=", 1) for value in values)
    record_id, entity_id, reason = registry_quarantine.add_manual_record(
        project, source, cells, entity, author=author
    )
    update_privacy_log_or_warn(project)
    outcome = f"is in quarantine ({reason})" if reason else f"belongs to {entity_id}"
    click.echo(f"{source}/{format_cell(record_id)} {outcome}.")


@registry.command("quarantine")
@click.option("--blocked", is_flag=True, help="Also list the records of blocked entities and keys.")
@json_option
@with_project
def show_quarantine(project: Project, blocked: bool, as_json: bool) -> None:
    """List the records that have no entity now. --json includes their payloads."""
    records = list_quarantined_records(project, blocked=blocked)
    rows = [
        (_format_location(record), record["reason"], _format_lookup_values(project, record))
        for record in records
    ]
    _print_listing(records, as_json, ("record", "reason", "looked up"), rows)


@registry.command("list")
@json_option
@with_project
def show_entities(project: Project, as_json: bool) -> None:
    """List the entities and their mappings."""
    entities = list_entities(read_registry_state(project))
    rows = [
        (
            entity["entity_id"],
            entity["name"],
            ", ".join(" ".join([mapping["table"], *mapping["key"]]) for mapping in entity["mappings"]),
        )
        for entity in entities
    ]
    _print_listing(entities, as_json, ("entity_id", "name", "mappings"), rows)


@registry.command("senders")
@json_option
@with_project
def show_senders(project: Project, as_json: bool) -> None:
    """List the senders that have been approved or denied."""
    items = list_senders(read_registry_state(project))
    _print_listing(
        items, as_json, ("sender", "standing", "approvals", "entity_id"), [item.values() for item in items]
    )


def _format_location(record: dict[str, Any]) -> str:
    if record["record_id"]:
        return format_record_key((record["source"], record["record_id"]))
    return f"{record['source']}, {record['file']} line {record['line']}"


def _format_lookup_values(project: Project, record: dict[str, Any]) -> str:
    """Format the record's look-up values, except the free text that a `slug` look-up searches."""
    look_ups = project.settings.registry.sources[record["source"]]
    names = {
        fold_column_name(name)
        for look_up in look_ups
        if look_up.by != "slug"
        for name in to_column_list(look_up.columns)
    }
    cells = _list_cells(record["payload"], ())
    return " ".join(
        f"{name}={value!s:.80}" for name, value in cells if fold_column_name(name) in names and value
    )


def _list_cells(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield ".".join(path), value
        return
    for name, inner in value.items():
        yield from _list_cells(inner, (*path, name))


def _print_listing(
    items: list[dict[str, Any]], as_json: bool, header: tuple[str, ...], rows: list[Any]
) -> None:
    if as_json:
        click.echo(json.dumps(items, indent=2, ensure_ascii=False))
    else:
        click.echo(format_table([header, *rows], indent=0) if rows else "None.")


def _report_decisions(decisions: list[int]) -> None:
    if len(decisions) == 1:
        click.echo(f"Recorded as decision {decisions[0]}. `idr run` applies it.", err=True)
    elif decisions:
        click.echo(
            f"Recorded as decisions {decisions[0]} to {decisions[-1]}. `idr run` applies them.", err=True
        )
    else:
        click.echo("That changes nothing.", err=True)
