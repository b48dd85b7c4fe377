"""Infer a source's consent settings, and record what cannot be interpreted as unresolved."""

import polars as pl

from idr_platform.settings.sources import FILE_NAME, ConsentValue, to_column_list
from idr_platform.sources.cell_patterns import classify_cells, list_labels
from idr_platform.sources.consent.detection import detect_consent
from idr_platform.sources.consent.names import (
    NameMeaning,
    classify_file_name,
    infer_purpose,
    select_file_name,
)
from idr_platform.sources.consent.values import classify_consent, classify_opt_out
from idr_platform.sources.inference.column_names import match_column_name
from idr_platform.sources.inference.inferred_source import InferredSource
from idr_platform.sources.readers.table import find_column
from idr_platform.sources.review import merge_column_lists, select_reviewed_columns

MAX_UNRESOLVED_VALUES = 20  # per column


def infer_consent(inferred: InferredSource) -> None:
    """Complete the consent settings of `inferred`, which may have some from a preset."""
    settings, source = inferred.settings, inferred.source
    detected = detect_consent(
        select_reviewed_columns(inferred.sample.original_frame, source), source, can_grant=True
    )
    settings |= {
        "consent": merge_column_lists(source.consent, detected.consent),
        "opt_outs": merge_column_lists(source.opt_outs, detected.opt_outs),
        "consent_values": source.consent_values | detected.consent_values,
        "consent_times": source.consent_times | detected.consent_times,
        "unresolved": detected.unresolved,
    }
    inferred.notes += [
        f"`{name}` can withdraw consent but not grant it, because its name does not say what was agreed to. "
        "If it records a grant, move it from `opt_outs` to `consent`, and edit `consent_values`."
        for name in detected.consent_values
    ]
    if FILE_NAME not in source.list_reviewed_columns():
        _infer_file_opt_outs(inferred)
    for name in inferred.source.get_consent_purposes():
        mark_unresolved_values(inferred, name)
    inferred.comments["unresolved"] = "map or `ignore` each; until then, sync sends only removals"
    if FILE_NAME in (source := inferred.source).get_consent_purposes():
        is_grant = any(FILE_NAME in names for names in source.consent.values())
        inferred.comments["consent" if is_grant else "opt_outs"] = f"{FILE_NAME} is each file's name"


def mark_unresolved_values(inferred: InferredSource, name: str) -> None:
    """Add the sampled labels of the consent column `name` that have no known meaning to `consent_values`."""
    source, column = inferred.source, find_column(inferred.sample.original_frame, name)
    if column is None:
        return
    is_consent = any(name in to_column_list(names) for names in source.consent.values())
    classify, meanings = (
        classify_consent if is_consent else classify_opt_out,
        source.consent_values.get(name, {}),
    )
    classes = classify_cells(column, lambda value: classify(value, name, meanings))
    is_unresolved = classes == ConsentValue.UNRESOLVED.value
    if not is_unresolved.any():
        return
    if not (is_consent or meanings):
        # `consent_values` turns a checkbox into a status, so its known values must be listed too.
        known = (
            pl.DataFrame({"value": column, "meaning": classes}).filter(~is_unresolved).drop_nulls().unique()
        )
        meanings = dict(known.sort("value").head(MAX_UNRESOLVED_VALUES).iter_rows())
    inferred.settings["consent_values"][name] = meanings | _list_unresolved_values(
        column.filter(is_unresolved)
    )
    inferred.comments["consent_values"] = "each value is granted, withdrawn or none"


def map_column_as_consent(inferred: InferredSource, name: str, purpose: str) -> None:
    """Map the column `name` to `purpose`, with every value unresolved, since even yes is ambiguous."""
    settings, column = inferred.settings, inferred.sample.original_frame[name]
    settings["consent"] = merge_column_lists(settings["consent"], {purpose: name})
    settings["consent_values"][name] = _list_unresolved_values(column)
    if name in inferred.sample.optional:
        settings["optional"] = [*settings.get("optional", []), name]


def map_file_as_opt_outs(inferred: InferredSource, purpose: str) -> None:
    """Make every row of the source withdraw `purpose`, as of the row's own time."""
    settings = inferred.settings
    settings["opt_outs"] = merge_column_lists(settings["opt_outs"], {purpose: FILE_NAME})
    settings["consent_values"][FILE_NAME] = {"*": ConsentValue.WITHDRAWN}
    frame = inferred.sample.frame
    time_columns = [
        name
        for name in frame.columns
        if (match := match_column_name(name)) and match.role in ("time", "updated", "created")
    ]
    # Beside a name or an address, a creation time may be that of the customer and not of the opt-out.
    if time_columns and frame.width - len(time_columns) <= 2:
        settings["consent_times"][FILE_NAME] = time_columns


def _list_unresolved_values(cells: pl.Series) -> dict[str, ConsentValue]:
    """Return `consent_values` for the labels and numeric codes in `cells`, or for `*` if it has neither."""
    codes = cells.filter(cells.str.contains(r"^-?\d{1,3}$")).unique().sort().to_list()
    return dict.fromkeys(
        [*list_labels(cells), *codes][:MAX_UNRESOLVED_VALUES] or ["*"], ConsentValue.UNRESOLVED
    )


def _infer_file_opt_outs(inferred: InferredSource) -> None:
    settings = inferred.settings
    source_meanings = {
        classify_file_name(name): name for key in ("path", "table") if (name := settings.get(key))
    }
    file_names = [select_file_name(file.input_name) for file in inferred.sample.files]
    file_meanings = {classify_file_name(name): name for name in file_names}
    if NameMeaning.OPT_OUT in source_meanings:
        map_file_as_opt_outs(inferred, infer_purpose(source_meanings[NameMeaning.OPT_OUT].rpartition("/")[2]))
        inferred.notes.append("By its name, every row is an opt-out.")
    elif NameMeaning.UNCLEAR in source_meanings | file_meanings:
        settings["unresolved"].append(FILE_NAME)
    elif NameMeaning.OPT_OUT in file_meanings:
        purpose = infer_purpose(file_meanings[NameMeaning.OPT_OUT])
        settings["opt_outs"] = merge_column_lists(settings["opt_outs"], {purpose: FILE_NAME})
