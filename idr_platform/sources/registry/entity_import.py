"""Import entities and their mappings from a table."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.settings.server import Registry
from idr_platform.settings.sources import to_column_list
from idr_platform.sources.file_reader import prefix_errors_with_path, read_tables
from idr_platform.sources.readers.table import LINE, PAYLOAD, ReadRequest, fold_column_name
from idr_platform.sources.readers.values import to_text, trim_text
from idr_platform.sources.registry.editor import RegistryEditor
from idr_platform.sources.registry.key_normalisation import parse_entity_id

ID_COLUMNS = ("entityid", "id", "uuid")
NAME_COLUMNS = (
    "name",
    "entityname",
    "entity",
    "firm",
    "firmname",
    "organisation",
    "organization",
    "company",
)

type Row = dict[str, str]


def read_rows(path: Path, settings: Registry) -> list[tuple[int, Row]]:
    """Return each row's line number, and its non-empty cells by column name."""
    column_names = {
        *ID_COLUMNS,
        *NAME_COLUMNS,
        *(name for _, names in _list_key_columns(settings) for name in names),
    }
    rows: list[tuple[int, Row]] = []
    with prefix_errors_with_path(path):
        for table in read_tables(
            path, ReadRequest(None, lambda cell: fold_column_name(cell) in column_names)
        ):
            for line, reason, _ in table.quarantine.iter_rows():
                raise IdrError(f"Line {line} cannot be read ({reason}).")
            frame = table.frame
            cells = pl.DataFrame(
                [trim_text(to_text(column)) for column in frame.drop(LINE, PAYLOAD, strict=False)]
            )
            lines = frame[LINE] if LINE in frame else range(1, frame.height + 1)
            for line, row in zip(lines, cells.iter_rows(named=True), strict=True):
                rows.append((line, {name: value for name, value in row.items() if value is not None}))
    return rows


def import_rows(editor: RegistryEditor, rows: list[tuple[int, Row]], *, replace: bool = False) -> int:
    """Register each row's entity and map its keys.

    Returns the number of rows whose entity is merged or blocked. An import never restores such an entity.
    """
    tombstoned_count = 0
    fields_by_entity: dict[str, Row] = {}  # from the rows imported so far
    for line, row in rows:
        try:
            tombstoned_count += bool(row) and not _import_row(editor, row, fields_by_entity, replace)
        except IdrError as error:
            raise IdrError(f"Line {line}: {error} Nothing was imported.") from None
    return tombstoned_count


def _import_row(editor: RegistryEditor, row: Row, fields_by_entity: dict[str, Row], replace: bool) -> bool:
    """Import one row. Return False if its entity is merged or blocked."""
    state, cells = editor.state, {fold_column_name(name): value for name, value in row.items()}
    keys, key_columns = [], set()
    for table, column_names in _list_key_columns(state.settings):
        key_values = [cells[name] for name in column_names if name in cells]
        # An account alone may be the first half of some other table's key.
        if column_names[-1] in cells:
            key_columns.update(column_names)
            keys += (
                [(table, key_values)]
                if len(column_names) > 1
                else [(table, [part]) for part in key_values[0].split(";") if part.strip()]
            )
    id_column, name_column = (
        next((name for name in names if name in cells and name not in key_columns), "")
        for names in (ID_COLUMNS, NAME_COLUMNS)
    )
    given_id, name = cells.get(id_column), cells.get(name_column)
    if not given_id and not name:
        raise IdrError("A row needs an `entity_id` or a `name`.")
    fields = {
        key: value
        for key, value in row.items()
        if fold_column_name(key) not in {*key_columns, id_column, name_column}
    }

    entity_ids = (
        [parse_entity_id(given_id, state.settings) or given_id]
        if given_id
        else state.find_by_name(name or "")
    )
    live_ids = [each for each in entity_ids if each not in state.tombstones]
    if len(live_ids) > 1:
        raise IdrError(f"{len(live_ids)} entities have that name. Give an id.")
    earlier_fields = fields_by_entity.get(live_ids[0], {}) if live_ids and not given_id else {}
    for field in (field for field, value in fields.items() if earlier_fields.get(field, value) != value):
        raise IdrError(
            f"An earlier row has this name but another `{field}`, so they may be two entities. "
            "Give them ids, or different names."
        )
    if entity_ids and not live_ids:
        entity = state.resolve_entity(entity_ids[0]).entity_id
    else:
        entity = (
            editor.register_entity(name, next(iter(live_ids), None), fields)
            if name
            else editor.find_live_entity(live_ids[0])
        )
        fields_by_entity[entity] = fields_by_entity.get(entity, {}) | fields
    for table, key in keys:
        editor.map_key(table, key, entity, replace=replace)
    return bool(live_ids) or not entity_ids


def _list_key_columns(settings: Registry) -> Iterator[tuple[str, list[str]]]:
    """Yield each table with the folded column names that can hold its key.

    These are the table's name if the key has one part, and the columns of each `mapping` look-up.
    """
    key_columns: set[tuple[str, tuple[str, ...]]] = {
        (table, (fold_column_name(table),))
        for table, look_up in settings.tables.items()
        if look_up.key_format[1] == 1
    }
    for look_ups in settings.sources.values():
        key_columns |= {
            (look_up.table_name, tuple(map(fold_column_name, to_column_list(look_up.columns))))
            for look_up in look_ups
            if look_up.by == "mapping"
        }
    return ((table, list(column_names)) for table, column_names in sorted(key_columns))
