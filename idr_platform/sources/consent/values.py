"""Interpret the cells of consent and opt-out columns."""

import re
from collections.abc import Mapping

from idr_platform.settings.sources import FILE_NAME, ConsentValue
from idr_platform.sources.cell_patterns import look_up_value, normalise_words
from idr_platform.sources.consent.names import (
    NameMeaning,
    classify_column_name,
    classify_file_name,
    is_negated,
)

YES = re.compile(r"1|1 0|x|y|t|on|yes|true|checked|ja|oui|si|sí|sim|wahr|vrai")
NO = re.compile(
    r"|0|0 0|n|f|off|no|false|unchecked|nein|nee|non|não|falsch|faux|null|none|nan|n a|na|unknown"
)
GRANT = re.compile(r"granted|given|subscribed?|opt(ed)? ?in|consented|accepted|agreed|allow(ed)?|confirmed")
WITHDRAWAL = re.compile(
    r"withdrawn|withdrew|revoked|unsub(scribed?)?|opt(ed)? ?out|denied|declined|refused|rejected|cleaned"
    r"|suppressed|redacted|complained|stop|do not \w+|(hard )?bounced|b(lack|lock)listed|abgemeldet|désabonné"
)
NO_STATEMENT = re.compile(r"(never|not|non) ?subscribed|never( given)?|pending|transactional|not set")
DATE = re.compile(
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{9,}$|\d\d? [A-Za-z]{3,9},? \d{4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
)
CHECK_MARK = re.compile("[✓✔☑✅]\ufe0f?")
EMPTY_PLACEHOLDER = re.compile(r"""[\s\-\u2013\u2014_./"'\[\]{}]*""")
# Punctuation that may reverse a yes: -1 is true in some databases, and a withdrawal in others.
QUALIFIER = re.compile(r"^\s*[-\u2212!]|\?")


def normalise_value(value: str) -> str:
    """Return the words of `value`. A value that has only symbols is kept, so that it is not read as blank."""
    if CHECK_MARK.fullmatch(value.strip()):
        return "checked"
    return normalise_words(value) or ("" if EMPTY_PLACEHOLDER.fullmatch(value) else value)


def classify_consent(value: str, column: str, meanings: Mapping[str, ConsentValue]) -> ConsentValue:
    """Return the meaning of `value` in the `consent` column named `column`. `meanings` takes precedence."""
    if meaning := look_up_value(value, meanings):
        return meaning
    if column == FILE_NAME:
        return _classify_file_status(value)
    words = normalise_value(value)
    if YES.fullmatch(words):
        if classify_column_name(column) is NameMeaning.OPT_OUT:
            return ConsentValue.WITHDRAWN
        is_ambiguous = is_negated(column) or QUALIFIER.search(value)
        return ConsentValue.UNRESOLVED if is_ambiguous else ConsentValue.GRANTED
    if WITHDRAWAL.fullmatch(words):
        return ConsentValue.WITHDRAWN
    if GRANT.fullmatch(words):
        is_reversed = classify_column_name(column) is NameMeaning.OPT_OUT
        return ConsentValue.NONE if is_reversed else ConsentValue.GRANTED
    return ConsentValue.NONE if _is_no_statement(words) else ConsentValue.UNRESOLVED


def classify_opt_out(value: str, column: str, meanings: Mapping[str, ConsentValue]) -> ConsentValue:
    """Return the meaning of `value` in the `opt_outs` column named `column`. It is never GRANTED.

    With `meanings`, the column is a status and not a checkbox, so an unlisted yes or date is unresolved.
    """
    if meaning := look_up_value(value, meanings):
        return ConsentValue.NONE if meaning is ConsentValue.GRANTED else meaning
    if column == FILE_NAME:
        by_name = {NameMeaning.OPT_OUT: ConsentValue.WITHDRAWN, NameMeaning.UNCLEAR: ConsentValue.UNRESOLVED}
        return by_name.get(classify_file_name(value), ConsentValue.NONE)
    if not meanings and DATE.match(value):
        return ConsentValue.NONE if value.startswith("0000") else ConsentValue.WITHDRAWN
    words = normalise_value(value)
    if WITHDRAWAL.fullmatch(words) or (not meanings and YES.fullmatch(words)):
        return ConsentValue.WITHDRAWN
    if _is_no_statement(words) or re.fullmatch(r"allow(ed)?|subscribed|opt(ed)? ?in|granted", words):
        return ConsentValue.NONE
    return ConsentValue.UNRESOLVED


def _is_no_statement(words: str) -> bool:
    return bool(NO.fullmatch(words) or NO_STATEMENT.fullmatch(words))


def _classify_file_status(file_name: str) -> ConsentValue:
    """Return the status in a name such as `unsubscribed_members_export_1a2b.csv`."""
    match = re.search(r"\b((?:un|non|not|never) ?)?(subscribed|cleaned)\b", normalise_words(file_name))
    if match:
        return classify_consent(match[0].replace(" ", ""), "", {})
    return classify_opt_out(file_name, FILE_NAME, {})
