"""Find the columns that bear on consent, and that a source's settings neither map nor ignore."""

import re
from dataclasses import dataclass, field

import polars as pl

from idr_platform.settings.sources import ConsentValue, Source, to_column_list
from idr_platform.sources.column_words import split_words, to_snake_case
from idr_platform.sources.consent import values
from idr_platform.sources.consent.names import (
    FOREIGN_WITHDRAWAL_CUE,
    LIST_REMOVAL_CUE,
    NameMeaning,
    classify_column_name,
    has_withdrawal_word,
    infer_purpose,
    is_grant_time_name,
    split_time_words,
)
from idr_platform.sources.readers.table import fold_column_name
from idr_platform.sources.readers.values import trim_text

# Text that shows a withdrawal in any column, such as a tag or a note.
WITHDRAWAL_CUE = (
    r"(?i)unsub|opt(ed)?[ _-]?out|do(es)?[ _-]?n[o']?t[ _-]?(e-?mail|mail|contact|call|text|market|allow)"
    rf"|no[ _-](marketing|newsletter)|b(lack|lock)list|suppressed|{LIST_REMOVAL_CUE}|{FOREIGN_WITHDRAWAL_CUE}"
)
# Whole values that show a withdrawal only in a status column. Those of payments, such as `declined`, do not.
WITHDRAWN_STATUS = (
    r"(?i)^\s*(cleaned|complained|(hard[ _-]?)?bounced|spam|dnc|stop|withdrawn|revoked|baja)\s*$"
)
# A slash alone does not identify a URL, because tags such as `sms/unsubscribed` have one.
ADDRESS_OR_URL = r"^(\S*(@|://|\.\w+/)|/)\S*$"
# The statuses of a mailing list that state no withdrawal.
LIST_STATUS = re.compile(r"active|enabled|(un)?confirmed|subscriber|new|invited")
MAX_DISTINCT_VALUES = 20
MAX_DATE_SAMPLE_SIZE = 200


@dataclass
class DetectedConsent:
    """Additions to the settings of the same names."""

    consent: dict[str, list[str]] = field(default_factory=dict)
    opt_outs: dict[str, list[str]] = field(default_factory=dict)
    consent_values: dict[str, dict[str, ConsentValue]] = field(default_factory=dict)
    consent_times: dict[str, list[str]] = field(default_factory=dict)
    unresolved: list[str] = field(default_factory=list)


def detect_consent(frame: pl.DataFrame, source: Source, *, can_grant: bool) -> DetectedConsent:
    """Interpret the columns of `frame` that are not among the consent columns or `ignore` of `source`.

    Only a column with an unambiguous name can grant, and only if `can_grant` is set. Other columns that can
    be interpreted only withdraw.
    """
    detected = DetectedConsent()
    stated_times = (name for names in source.consent_times.values() for name in to_column_list(names))
    skipped = set(map(fold_column_name, [*source.list_reviewed_columns(), *stated_times]))
    time_columns, reason_columns = [], []
    for column in frame:
        if fold_column_name(name := column.name) in skipped:
            continue
        meaning = classify_column_name(name)
        if meaning is NameMeaning.UNRELATED and not has_withdrawal_cue(column):
            if _is_status_name(split_time_words(name)[0]) and _is_time_column(column):
                time_columns.append(name)
        elif meaning is NameMeaning.WITHDRAWAL_REASON:
            reason_columns += [name] if trim_text(column).count() else []
        elif _is_time_column(column):
            time_columns.append(name)
            if meaning is NameMeaning.OPT_OUT:
                detected.opt_outs.setdefault(infer_purpose(name), []).append(name)
            elif meaning is NameMeaning.UNCLEAR and column.count() and _is_withdrawal_name(name):
                detected.unresolved.append(name)
        else:
            _interpret_column(column, meaning, detected, can_grant=can_grant)
    purposes = source.get_consent_purposes() | {
        name: purpose
        for section in (detected.consent, detected.opt_outs)
        for purpose, names in section.items()
        for name in names
    }
    detected.unresolved += [name for name in reason_columns if infer_purpose(name) not in purposes.values()]
    for name, purpose in purposes.items():
        if name not in time_columns and name not in source.consent_times:
            is_only_column = [
                each for each in purposes if purposes[each] == purpose and each not in time_columns
            ]
            if matches := _find_time_columns(name, purpose, time_columns, len(is_only_column) == 1):
                detected.consent_times[name] = matches
    return detected


def has_withdrawal_cue(column: pl.Series) -> bool:
    if column.dtype == pl.Categorical or isinstance(column.dtype, pl.Enum):
        column = column.unique().cast(pl.String)
    if column.dtype != pl.String:
        return False
    if _is_status_name(column.name) and column.str.contains(WITHDRAWN_STATUS).any():
        return True
    matches = column.filter(column.str.contains(WITHDRAWAL_CUE + "|^subscribed$"))
    return not matches.str.contains(ADDRESS_OR_URL).all()


def _interpret_column(
    column: pl.Series, meaning: NameMeaning, detected: DetectedConsent, *, can_grant: bool
) -> None:
    name = column.name
    distinct = trim_text(column).drop_nulls().unique(maintain_order=True).head(MAX_DISTINCT_VALUES + 1)
    has_known_value = any(
        values.classify_consent(value, "", {}) is not ConsentValue.UNRESOLVED for value in distinct
    )
    is_count = len(distinct) > 2 and distinct.str.contains(r"^[\d.,]+$").all()
    if meaning is NameMeaning.OPT_OUT:
        detected.opt_outs.setdefault(infer_purpose(name), []).append(name)
    elif meaning is NameMeaning.OTHER_GRANT:
        if can_grant and has_known_value:
            detected.consent.setdefault(infer_purpose(name, to_snake_case(name)), []).append(name)
    elif (
        meaning is NameMeaning.GRANT and can_grant and not is_count and (has_known_value or not len(distinct))
    ):
        detected.consent.setdefault(infer_purpose(name), []).append(name)
    elif (meanings := _interpret_statuses(name, distinct, is_grant_name=meaning is NameMeaning.GRANT)) and (
        meaning is NameMeaning.GRANT or has_withdrawal_cue(column)
    ):
        detected.opt_outs.setdefault(infer_purpose(name), []).append(name)
        detected.consent_values[name] = meanings
    elif len(distinct) and (
        meaning is not NameMeaning.POSSIBLE
        or has_withdrawal_cue(column)
        or _is_checkbox(distinct)
        or any(values.WITHDRAWAL.fullmatch(values.normalise_value(value)) for value in distinct)
    ):
        detected.unresolved.append(name)


def _interpret_statuses(name: str, distinct: pl.Series, *, is_grant_name: bool) -> dict[str, ConsentValue]:
    """Return whether each of the `distinct` statuses withdraws, or {} if the meaning of one is unknown."""
    if len(distinct) > MAX_DISTINCT_VALUES or not (is_grant_name or _is_status_name(name)):
        return {}
    meanings: dict[str, ConsentValue] = {}
    for value in distinct:
        words = values.normalise_value(value)
        meaning = values.classify_opt_out(value, name, {"": ConsentValue.NONE})
        is_assent = is_grant_name and (values.YES.fullmatch(words) or values.GRANT.fullmatch(words))
        if meaning is ConsentValue.UNRESOLVED and not (is_assent or LIST_STATUS.fullmatch(words)):
            return {}
        meanings[value] = ConsentValue.NONE if meaning is ConsentValue.UNRESOLVED else meaning
    return meanings


def _find_time_columns(name: str, purpose: str, time_columns: list[str], is_only_column: bool) -> list[str]:
    """Return the `time_columns` that are named after the consent column `name`, or else after its purpose."""
    named_after = [each for each in time_columns if split_time_words(each)[0] == "".join(split_words(name))]
    same_purpose = [
        each
        for each in time_columns
        if infer_purpose(each) == purpose
        and (is_only_column or _is_withdrawal_name(each) or is_grant_time_name(each))
    ]
    return list(dict.fromkeys([*named_after, *(each for each in same_purpose if _is_consent_time(each))]))


def _is_consent_time(name: str) -> bool:
    subject = split_time_words(name)[0]
    return subject in ("consent", "unsub") or classify_column_name(subject) in (
        NameMeaning.GRANT,
        NameMeaning.OPT_OUT,
    )


def _is_withdrawal_name(name: str) -> bool:
    return has_withdrawal_word(name) or bool(re.search(WITHDRAWAL_CUE, " ".join(split_words(name))))


def _is_status_name(name: str) -> bool:
    subject = "e?mail|sms|subscri(ption|ber)|member|contact|list|marketing|consent"
    return bool(
        re.fullmatch(
            f"({subject})*(status|state|statut|estado|stato|subscription|consent)", "".join(split_words(name))
        )
    )


def _is_checkbox(distinct: pl.Series) -> bool:
    words = [values.normalise_value(value) for value in distinct]
    return all(values.YES.fullmatch(each) or values.NO.fullmatch(each) for each in words)


def _is_time_column(column: pl.Series) -> bool:
    if column.dtype.is_temporal():
        return True
    cells = trim_text(column).drop_nulls().head(MAX_DATE_SAMPLE_SIZE)
    if cells.is_empty():
        return split_time_words(column.name)[1]
    return int(cells.str.contains(f"^(?:{values.DATE.pattern})").sum()) > 0.8 * len(cells)
