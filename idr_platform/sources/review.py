"""Check each input for consent and order columns that its source's settings omit.

Settings are written once, and exports change. An omitted column that can be interpreted is applied, but never
as a grant. One that bears on consent and cannot be interpreted restricts syncs to removals.
"""

from typing import Any

import polars as pl

from idr_platform.core.findings import Finding
from idr_platform.settings.sources import FILE_NAME, ConsentValue, Derived, Source, to_column_list
from idr_platform.sources.consent.detection import detect_consent, has_withdrawal_cue
from idr_platform.sources.consent.names import (
    NameMeaning,
    classify_column_name,
    classify_file_name,
    infer_category_purpose,
    infer_purpose,
)
from idr_platform.sources.order_columns import (
    AMBIGUOUS_STATUS_NAME,
    NEGATIVE_AMOUNTS,
    REFUND_TYPES,
    ROW_TYPE_NAME,
    STATUS_NAME,
    find_named_columns,
    find_refund_type_column,
    find_status_columns,
    infer_refund_unit,
    is_minor_unit_column,
)
from idr_platform.sources.orders import classify_flag_name, is_fulfilment_name
from idr_platform.sources.presets.catalog import find_preset
from idr_platform.sources.readers.table import LINE, PAYLOAD, find_column, fold_column_name
from idr_platform.sources.segment import CONSENT_PATH_PREFIX, PREFERENCES

AMOUNT_ROLES = ("amount", "line_amount")


class SourceReview:
    """The review of one input of `source`. `head` has the input's first rows, with every column."""

    def __init__(self, source: Source, head: pl.DataFrame) -> None:
        self._source, self._head = source, head.drop(LINE, PAYLOAD, strict=False)
        self._findings: list[Finding] = []
        preset = find_preset(self._head.columns) if source.format == "table" else None
        self._has_preset = preset is not None
        if preset:
            self._apply_preset(preset.title, Source.model_validate(preset.select_settings(self._head)))

    def list_columns(self) -> list[str]:
        """Return the columns that `complete_source` needs, in addition to those that the settings map.

        For events, which are many, these are chosen by their names and first values.
        """
        source, head = self._source, self._head
        has_amounts = any(role in source.roles for role in AMOUNT_ROLES)
        status_columns = [
            name
            for pattern in (STATUS_NAME, AMBIGUOUS_STATUS_NAME, ROW_TYPE_NAME)
            for name in find_named_columns(head.columns, pattern)
        ]
        candidates = [
            column.name
            for column in head
            if not column.name.startswith(CONSENT_PATH_PREFIX)
            and (
                classify_column_name(column.name) is not NameMeaning.UNRELATED
                or (has_amounts and (classify_flag_name(column.name) or is_fulfilment_name(column.name)))
                or (column.name in status_columns and (has_amounts or source.kind == "user"))
                or (_may_have_words(column) if source.kind == "user" else has_withdrawal_cue(column))
            )
        ]
        implied = list(source.mapped_columns) if source.format == "table" else []
        return [name for name in dict.fromkeys([*implied, *candidates]) if name != FILE_NAME]

    def complete_source(self, table: pl.DataFrame, file_name: str) -> tuple[Source, list[Finding]]:
        """Return the settings to map `table` with, and the findings. `table` has the `list_columns`."""
        source, findings = self._source, list(self._findings)
        table = table.drop(LINE, PAYLOAD, strict=False)
        source = _add_order_settings(source, table, findings, has_preset=self._has_preset)
        source = _add_refund_settings(source, table, findings)
        source = _add_consent_settings(source, select_reviewed_columns(table, source), findings)
        if FILE_NAME not in source.list_reviewed_columns():
            source = _add_file_opt_outs(source, file_name, findings)
        if source.format == "segment":
            findings += _find_unmapped_categories(source, self._head.columns)
        return source, findings

    def _apply_preset(self, title: str, preset: Source) -> None:
        """Add the settings of `preset` for the amounts and opt-outs that the source does not mention."""
        source = self._source
        reviewed = set(map(fold_column_name, source.list_reviewed_columns()))
        opt_outs = {
            purpose: [name for name in to_column_list(names) if fold_column_name(name) not in reviewed]
            for purpose, names in preset.opt_outs.items()
        }
        updates: dict[str, Any] = {
            "opt_outs": merge_column_lists(source.opt_outs, opt_outs),
            "ignore": [*source.ignore, *(name for name in preset.ignore if name not in source.unresolved)],
            "consent_values": preset.consent_values | source.consent_values,
            "statuses": preset.statuses | source.statuses,
            "currency_exponents": preset.currency_exponents | source.currency_exponents,
        }
        # `init` states `amount_unit` with a preset's amounts, so amounts that the user removed stay removed.
        roles = []
        if source.amount_unit is None and any(role in preset.roles for role in AMOUNT_ROLES):
            if not any(role in source.columns for role in AMOUNT_ROLES):
                roles = [*AMOUNT_ROLES, "refund", "currency", "status"]
                updates |= {"amount_unit": preset.amount_unit, "filter": source.filter or preset.filter}
                message = f"its amounts are read as in the preset for {title}. To omit them, set `amount: []`"
                self._findings.append(Finding("amount", f"`columns` has no `amount`, so {message}"))
            elif _fold_names(source.roles.get("amount")) == _fold_names(preset.roles.get("amount")):
                roles = ["currency", "status"] if preset.amount_unit == "minor" else ["status"]
                updates["amount_unit"] = preset.amount_unit
        updates["columns"] = {
            role: preset.roles[role] for role in roles if role in preset.roles
        } | source.columns
        source = source.model_copy(update=updates)
        consent_columns = source.get_consent_purposes()
        used_columns = {*consent_columns, *(name for names in source.roles.values() for name in names)}
        source = source.model_copy(
            update={
                "derived": {name: each for name, each in preset.derived.items() if name in used_columns}
                | source.derived,
                "consent_times": {
                    name: times for name, times in preset.consent_times.items() if name in consent_columns
                }
                | source.consent_times,
            }
        )
        self._source = _make_additions_optional(source, self._source)


def select_reviewed_columns(table: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return the columns of `table` to search for consent. An event's ids and amounts are not searched."""
    skipped = set()
    if source.kind == "event":
        roles = (names for role, names in source.roles.items() if role not in ("event", "status"))
        skipped = _fold_names([*to_column_list(source.key), *(name for names in roles for name in names)])
    return table[
        [
            name
            for name in table.columns
            if fold_column_name(name) not in skipped and not name.startswith(CONSENT_PATH_PREFIX)
        ]
    ]


def merge_column_lists(*sections: dict[str, Any]) -> dict[str, list[str]]:
    """Merge settings such as `opt_outs`, whose values are columns."""
    merged: dict[str, list[str]] = {}
    for section in sections:
        for key, names in section.items():
            merged[key] = list(dict.fromkeys([*merged.get(key, []), *to_column_list(names)]))
    return {key: names for key, names in merged.items() if names}


def describe_unresolved_column(name: str) -> str:
    subject = "the file's name (`$file`)" if name == FILE_NAME else f"`{name}`"
    return f"{subject} may bear on consent. Map it under `consent` or `opt_outs`, or list it under `ignore`"


def list_unresolved_problems(source: Source) -> dict[str, str]:
    """Describe, by column, what the settings of `source` mark as unresolved."""
    return {name: describe_unresolved_column(name) for name in source.list_unresolved_columns()} | {
        name: f"`{name}` has a value of unknown meaning. Replace `unresolved` under `consent_values`"
        for name, meanings in source.consent_values.items()
        if ConsentValue.UNRESOLVED in meanings.values()
    }


def _add_order_settings(
    source: Source, table: pl.DataFrame, findings: list[Finding], *, has_preset: bool
) -> Source:
    amount_columns = [name for role in AMOUNT_ROLES for name in source.roles.get(role, [])]
    if not amount_columns or source.format == "segment":
        return source
    updates: dict[str, Any] = {}
    if source.amount_unit is None and all(map(is_minor_unit_column, amount_columns)):
        updates["amount_unit"] = "minor"
        message = (
            f"`{amount_columns[0]}` is read in minor units, such as cents. Set `amount_unit` to confirm it"
        )
        findings.append(Finding(amount_columns[0], message))
        for name in source.roles.get("refund", [])[:1]:
            refunds, amounts = find_column(table, name), find_column(table, amount_columns[0])
            if refunds is not None and amounts is not None and not is_minor_unit_column(name):
                updates["refund_unit"] = source.refund_unit or infer_refund_unit(refunds, amounts)
    mapped = source.roles.get("status", [])
    # `status: []` disables detection, and a preset's statuses are complete.
    if "status" not in source.columns or (mapped and not has_preset):
        candidates = find_status_columns(
            table.drop(amount_columns, strict=False), include_flags=source.kind == "event"
        )
        derived = (source.derived[name] for name in mapped if name in source.derived)
        inputs = [name for each in derived for name in each.input_columns]
        reviewed = _fold_names([*mapped, *inputs, *source.ignore])
        if names := [name for name in candidates if fold_column_name(name) not in reviewed]:
            updates["columns"] = source.columns | {"status": [*mapped, *names]}
            remedy = "Map it as `status`, or list it under `ignore`"
            findings += [Finding(name, f"`{name}` is read as the order status. {remedy}") for name in names]
    return source.model_copy(update=updates)


def _add_refund_settings(source: Source, table: pl.DataFrame, findings: list[Finding]) -> Source:
    """Read the unsigned amounts of rows whose type is a refund as `refund`, unless that role is mapped."""
    amount_columns = source.roles.get("amount", [])
    if source.format != "table" or "refund" in source.columns or len(amount_columns) != 1:
        return source
    [amount] = amount_columns
    amounts = find_column(table, amount)
    name = None if amounts is None else find_refund_type_column(table, amounts)
    if name is None or name in source.ignore:
        return source
    remedy = "Map `amount` and `refund` to `derived` columns, or list it under `ignore`"
    findings.append(Finding(name, f"`{amount}` is read as a refund where `{name}` says so. {remedy}"))
    filters = {
        "$amount": [{name: {"not": REFUND_TYPES}}, {amount: NEGATIVE_AMOUNTS}],
        "$refund": [{name: REFUND_TYPES, amount: {"not": NEGATIVE_AMOUNTS}}],
    }
    derived = {key: Derived.model_validate({"from": amount, "filter": each}) for key, each in filters.items()}
    columns = source.columns | {"amount": ["$amount"], "refund": ["$refund"]}
    return source.model_copy(update={"derived": source.derived | derived, "columns": columns})


def _add_consent_settings(source: Source, table: pl.DataFrame, findings: list[Finding]) -> Source:
    detected = detect_consent(table, source, can_grant=False)
    opt_outs = {
        purpose: [
            name
            for name in names
            if table[name].count()
            and name not in source.unresolved
            and ConsentValue.WITHDRAWN
            in detected.consent_values.get(name, {"": ConsentValue.WITHDRAWN}).values()
        ]
        for purpose, names in detected.opt_outs.items()
    }
    for purpose, names in opt_outs.items():
        remedy = "Map it under `opt_outs`, or list it under `ignore`"
        findings += [
            Finding(name, f"`{name}` is read as an opt-out of {purpose}. {remedy}") for name in names
        ]
    for name in dict.fromkeys([*detected.unresolved, *source.list_unresolved_columns()]):
        findings.append(Finding(name, describe_unresolved_column(name), blocks_additions=True))
    completed = source.model_copy(
        update={
            "opt_outs": merge_column_lists(source.opt_outs, opt_outs),
            "consent_values": detected.consent_values | source.consent_values,
            "consent_times": detected.consent_times | source.consent_times,
        }
    )
    return _make_additions_optional(completed, source)


def _add_file_opt_outs(source: Source, file_name: str, findings: list[Finding]) -> Source:
    names = [file_name, source.table or "", source.path or ""]
    meanings = {classify_file_name(name): name for name in names}
    if NameMeaning.OPT_OUT in meanings and FILE_NAME not in source.unresolved:
        purpose = infer_purpose(meanings[NameMeaning.OPT_OUT].rpartition("/")[2])
        remedy = f"Map `{FILE_NAME}` under `opt_outs`, or list it under `ignore`"
        findings.append(Finding(FILE_NAME, f"by its name, every row is an opt-out of {purpose}. {remedy}"))
        return source.model_copy(
            update={
                "opt_outs": merge_column_lists(source.opt_outs, {purpose: FILE_NAME}),
                "consent_values": source.consent_values | {FILE_NAME: {"*": ConsentValue.WITHDRAWN}},
            }
        )
    if NameMeaning.UNCLEAR in meanings and FILE_NAME not in source.unresolved:
        findings.append(Finding(FILE_NAME, describe_unresolved_column(FILE_NAME), blocks_additions=True))
    return source


def _find_unmapped_categories(source: Source, column_names: list[str]) -> list[Finding]:
    """Return a finding for each Segment consent category about messages that `source` does not mention."""
    reviewed = _fold_names(source.list_reviewed_columns())
    categories = (
        name.removeprefix(f"{PREFERENCES}.") for name in column_names if name.startswith(PREFERENCES)
    )
    return [
        Finding(name, describe_unresolved_column(name), blocks_additions=True)
        for category in categories
        if infer_category_purpose(category) in ("email", "sms")
        and fold_column_name(name := f"consent.{category}") not in reviewed
    ]


def _make_additions_optional(source: Source, original: Source) -> Source:
    """Return `source` with the columns that `original` does not map as optional, since JSON may omit them."""
    added = [name for name in source.mapped_columns if name not in original.mapped_columns]
    return source.model_copy(update={"optional": [*source.optional, *added]})


def _may_have_words(column: pl.Series) -> bool:
    """Return False if `column`, a sample, shows that it has numbers, dates or email addresses."""
    if column.dtype != pl.String:
        return column.dtype == pl.Categorical or isinstance(column.dtype, pl.Enum)
    return not column.count() or not column.str.contains(r"^[\d\W]+$|^\S+@\S+$").all()


def _fold_names(names: list[str] | None) -> set[str]:
    return set(map(fold_column_name, names or ()))
