"""Infer the settings of one source from a sample of its rows."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from idr_platform.core.normalise.times import get_region_date_order, infer_date_order
from idr_platform.settings.sources import CALLING_CODE_ROLE, PERSON_ROLES, Source, to_column_list
from idr_platform.sources.calling_codes import apply_calling_codes
from idr_platform.sources.date_order import DAY_OR_MONTH_FIRST
from idr_platform.sources.file_reader import prefix_errors_with_path
from idr_platform.sources.files import FileFormat, get_file_format, is_single_file, list_files
from idr_platform.sources.inference import role_selection, value_patterns
from idr_platform.sources.inference.code_pages import infer_code_page
from idr_platform.sources.inference.column_roles import ColumnRoles
from idr_platform.sources.inference.consent import infer_consent
from idr_platform.sources.inference.events import is_segment_sample, map_events
from idr_platform.sources.inference.inferred_source import InferredSource
from idr_platform.sources.inference.name_order import infer_name_order
from idr_platform.sources.inference.orders import infer_order_columns
from idr_platform.sources.inference.properties import infer_properties
from idr_platform.sources.inference.region import infer_region
from idr_platform.sources.inference.row_keys import (
    choose_event_key,
    choose_key,
    has_line_items,
    is_event_source,
    measure_key,
)
from idr_platform.sources.inference.sample import (
    Sample,
    count_known_column_names,
    is_header_missing,
    load_sample,
)
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.locations.table_logs import LoggedTable
from idr_platform.sources.presets.catalog import Preset, find_preset
from idr_platform.sources.readers.table import fold_column_name, match_column_names
from idr_platform.sources.readers.text import DEFAULT_CODE_PAGE, has_mojibake, is_unicode, read_head
from idr_platform.sources.readers.values import infer_decimal_mark, join_text

MAX_ENCODING_CHECK_FILES = 20
# The code pages of the non-Latin scripts in the column-name vocabulary.
NON_LATIN_CODE_PAGES = ("cp1251", "cp932", "gb18030", "cp949")


def infer_source(name: str, root: Path, path: str, table: str | None = None) -> InferredSource:
    """Infer the settings for the file or directory `path`, which is relative to `root`."""
    location = {"path": path, "table": table}
    text_files = [
        file
        for file in list_files(root, Source(path=path))
        if get_file_format(file) in (FileFormat.DELIMITED, FileFormat.JSON)
    ]
    file = _find_non_unicode_file(text_files[:MAX_ENCODING_CHECK_FILES])
    if file is None:
        return _infer_from_files(name, root, location)
    # Use the code page of the region or the script, unless another one decodes more known column names.
    region = _infer_from_files(name, root, location | {"encoding": DEFAULT_CODE_PAGE}).source.region
    with file.stage() as local:
        head = read_head(local.path)
    code_pages = (infer_code_page(head, region), *NON_LATIN_CODE_PAGES)
    code_page = max(code_pages, key=lambda candidate: count_known_column_names(file, encoding=candidate))
    encoding = "utf-8" if has_mojibake(head, code_page) else code_page
    # The default is not written: without `encoding`, a later UTF-8 file with an invalid byte is recognised.
    setting = None if encoding == DEFAULT_CODE_PAGE else encoding
    inferred = _infer_from_files(name, root, location | {"encoding": setting})
    inferred.comments["encoding"] = "for files that are not valid Unicode; change it if accents look wrong"
    inferred.notes.append(
        f"It is not valid Unicode, and is read as {encoding}. If names look wrong, set `encoding`."
    )
    return inferred


def _find_non_unicode_file(files: list[SourceFile]) -> SourceFile | None:
    for file in files:
        with prefix_errors_with_path(file), file.stage() as local:
            if not is_unicode(local.path):
                return file
    return None


def _infer_from_files(name: str, root: Path, settings: dict[str, Any]) -> InferredSource:
    sample = load_sample(root, Source(**settings))
    if is_header_missing(sample):
        settings["header"] = False
        sample = load_sample(root, Source(**settings))
    settings["delimiter"] = "tab" if sample.delimiter == "\t" else sample.delimiter
    inferred = infer_from_sample(name, sample, settings)
    set_snapshot(inferred, is_complete=is_single_file(root, settings["path"], sample.files))
    if any(isinstance(file, LoggedTable) for file in sample.files):
        inferred.settings["snapshot"] = True
        inferred.comments["snapshot"] = "a row that the table deletes is removed; set false to keep it"
    return inferred


def set_snapshot(inferred: InferredSource, *, is_complete: bool) -> None:
    """State `snapshot` if the source has customers. `is_complete` is whether each read returns them all."""
    if inferred.source.kind == "user":
        inferred.settings["snapshot"] = is_complete
        inferred.comments["snapshot"] = (
            "a row that a later export lacks is removed"
            if is_complete
            else "a row that a later read lacks is kept"
        )


def infer_from_sample(name: str, sample: Sample, settings: dict[str, Any]) -> InferredSource:
    """Infer a source from `sample`. `settings` holds its location, and is completed in place."""
    inferred = InferredSource(name, sample, settings)
    if is_segment_sample(sample):
        map_events(inferred)
        infer_consent(inferred)
    else:
        preset = find_preset(sample.original_frame.columns)
        if preset:
            _apply_preset(inferred, preset)
        infer_consent(inferred)
        if not preset or preset.infers_other_columns:
            _map_table(inferred, preset)
        inferred.comments["kind"] = "one row per " + (
            "occurrence" if settings["kind"] == "event" else "customer"
        )
        inferred.comments["key"] = "identifies a row within this source"
        inferred.comments["line_items"] = "rows with one key are one order"
        inferred.settings["optional"] = [
            name for name in inferred.source.mapped_columns if _is_optional(name, sample)
        ]
    infer_value_formats(inferred)
    infer_properties(inferred)
    source = inferred.source
    if not sample.frame.width:
        inferred.notes.append(
            "It is empty, so nothing is mapped. Fill in its `key` and `columns` once it has rows."
        )
    elif not source.identifier_types and not {"full_name", "last_name", "organisation"} & set(source.roles):
        inferred.notes.append(
            "No identifier or name was recognised, so nothing will link. Map them under `columns`."
        )
    return inferred


def _is_optional(name: str, sample: Sample) -> bool:
    return name in sample.optional or any(
        column in sample.optional or json_path
        for column, json_path in match_column_names(name, sample.original_frame.columns)
    )


def _apply_preset(inferred: InferredSource, preset: Preset) -> None:
    inferred.settings |= preset.select_settings(inferred.sample.original_frame)
    if not inferred.settings.get("key"):
        inferred.settings.pop("line_items", None)
    inferred.preset_title, inferred.preset_date_orders = (
        preset.title,
        inferred.settings.get("date_orders", {}),
    )
    inferred.comments["path" if inferred.settings.get("path") else "database"] = f"preset: {preset.title}"
    inferred.identifiers |= {
        type_: dict(settings)
        for type_, settings in preset.identifiers.items()
        if type_ in inferred.source.roles
    }
    inferred.notes += preset.notes


def _map_table(inferred: InferredSource, preset: Preset | None) -> None:
    """Infer the settings that `preset`, if any, has left unset."""
    sample, settings, stated = inferred.sample, inferred.settings, inferred.source
    # A list column is sampled as its items, such as `tags.0`.
    reserved = [*stated.get_consent_purposes(), *to_column_list(stated.unresolved)]
    reserved += to_column_list(stated.key)
    # Names and emails stay visible, because they show whether a company column is the person's employer.
    reserved += [
        name for role, names in stated.roles.items() if role not in (*PERSON_ROLES, "email") for name in names
    ]
    reserved_names = set(map(fold_column_name, [*reserved, *(preset.unmapped if preset else ())]))
    column_roles = ColumnRoles(
        sample.frame.drop(
            name
            for name in sample.frame.columns
            if fold_column_name(re.sub(r"\.\d+$", "", name)) in reserved_names
        )
    )
    is_event = stated.kind == "event" if preset else is_event_source(inferred.name, column_roles)
    column_roles.ignore_shipping_columns(always=is_event)

    key = to_column_list(stated.key) or choose_key(inferred.name, sample, column_roles, is_event=is_event)
    columns = role_selection.select_record_columns(column_roles, is_event=is_event)
    if is_event and not preset:
        order_columns, units = infer_order_columns(column_roles, columns["amount"], columns["refund"])
        settings |= units
        columns |= order_columns
    line_items = stated.line_items or (
        is_event and not key and has_line_items(sample, column_roles, columns["amount"])
    )
    key = key or column_roles["order_id"][: int(line_items)]
    key = key or (choose_event_key(sample, column_roles) if is_event else [])
    columns = (
        role_selection.select_identifier_columns(column_roles, key, is_event=is_event)
        | role_selection.select_person_columns(column_roles)
        | columns
        | stated.roles
    )
    if columns["customer_id"]:
        inferred.identifiers["customer_id"] = {"strength": "login"}
    settings |= {
        "kind": "event" if is_event else "user",
        "key": key,
        "line_items": line_items or None,
        "columns": columns,
        "numbers": role_selection.select_number_columns(column_roles),
    }
    if not is_event:
        settings["fields"] = role_selection.select_field_columns(
            column_roles, set(inferred.source.mapped_columns)
        )
    if not preset:
        _add_key_notes(inferred)


def _add_key_notes(inferred: InferredSource) -> None:
    sample, source = inferred.sample, inferred.source
    key, is_event = to_column_list(source.key), source.kind == "event"
    if key and measure_key(sample, key)[0] < 1:
        inferred.notes.append(
            f"Rows with a blank `{key[0]}` will go to quarantine. To keep them, remove `key`."
        )
    if key and not is_event and measure_key(sample, key)[1] < 1:
        inferred.notes.append(
            f"Rows repeat a `{key[0]}`, and only the newest counts. If they are all customers, remove `key`."
        )
    elif is_event and not key and {"order_id", "amount"} <= source.roles.keys():
        inferred.notes.append(
            "Rows of one order differ in amount, and an order counts once. Map `amount` to its total."
        )
    elif is_event and not key:
        inferred.notes.append(
            "No columns identify an event, so record ids are hashes of the rows. "
            "To join the keyring to your own table, set `key`."
        )


def infer_value_formats(inferred: InferredSource, shared_region: str | None = None) -> None:
    """Set the region, date orders, decimal mark and hashed identifier types of `inferred`."""
    columns_by_role, frame = inferred.source.roles, inferred.get_sample_columns()
    values = {role: pl.concat([frame[name] for name in names]) for role, names in columns_by_role.items()}
    if CALLING_CODE_ROLE in columns_by_role:
        pairs = zip(columns_by_role["phone"], columns_by_role[CALLING_CODE_ROLE], strict=False)
        phones = {name: frame[name] for name in columns_by_role["phone"]}
        phones |= {phone: apply_calling_codes(frame[phone], frame[code]) for phone, code in pairs}
        values["phone"] = pl.concat(phones.values())
    region, reason = (shared_region, "") if shared_region else infer_region(values)
    inferred.settings["region"], inferred.is_region_assumed = region, not reason
    assumed = "as in the other sources" if shared_region else "assumed"
    inferred.comments["region"] = (
        f"from its {reason}" if reason else f"{assumed}; the default country for phones and dates"
    )

    def resolve_date_order(name: str, setting: str) -> str | None:
        if not frame[name].str.contains(DAY_OR_MONTH_FIRST).any():
            return None
        observed_order = infer_date_order(frame[name]) or infer_date_order(
            pl.concat([frame[other] for other in date_columns])
        )
        order = observed_order or (
            "dmy"
            if value_patterns.measure_match_rate(frame[name], r"^\d+\.\d+\.") > 0.5
            else get_region_date_order(region)
        )
        if not observed_order:
            inferred.comments[setting] = "assumed: the dates could be either"
            first = "day" if order == "dmy" else "month"
            inferred.date_notes[name] = (
                f"Dates in `{name}` could be either way round; `{setting}` puts the {first} first."
            )
        return order

    birth_date_columns, time_columns = (
        columns_by_role.get("date_of_birth", []),
        [*columns_by_role.get("time", []), *columns_by_role.get("created", [])],
    )
    date_columns = birth_date_columns + time_columns
    inferred.settings["birth_date_order"] = (
        resolve_date_order(birth_date_columns[0], "birth_date_order") if birth_date_columns else None
    )
    preset_orders = inferred.preset_date_orders
    inferred.settings["date_orders"] = preset_orders | {
        name: order
        for name in time_columns
        if name not in preset_orders and (order := resolve_date_order(name, "date_orders"))
    }
    if "full_name" in columns_by_role and not {"first_name", "last_name"} <= set(columns_by_role):
        inferred.settings["name_order"] = infer_name_order(
            join_text([frame[name] for name in columns_by_role["full_name"]])
        )
        inferred.comments["name_order"] = "from the names in `full_name`"
    if any(role in values and infer_decimal_mark(values[role]) == "," for role in ("amount", "line_amount")):
        inferred.settings["decimal_mark"] = ","
    for type_ in ("email", "phone"):
        if any(
            value_patterns.measure_match_rate(frame[name], value_patterns.DIGEST) > 0.1
            for name in columns_by_role.get(type_, [])
        ):
            inferred.identifiers[type_] = {"hashed": "sha256"}
