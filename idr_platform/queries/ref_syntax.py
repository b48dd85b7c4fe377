"""Parses a REF: `type:value`, `source/record_id`, or bare text."""

from typing import NamedTuple

from idr_platform.settings import Settings


class IdentifierRef(NamedTuple):
    type: str
    value: str  # not normalised


class RecordRef(NamedTuple):
    source: str
    record_id: str


class BareRef(NamedTuple):
    """A profile id, or an identifier value without its type."""

    text: str


def parse_ref(ref: str, settings: Settings) -> IdentifierRef | RecordRef | BareRef:
    """Classify `ref`. A prefix counts only if `settings` has that identifier type or source."""
    ref = ref.strip()
    prefix, colon, value = ref.partition(":")
    if colon and (type_name := prefix.strip().lower()) in settings.types:
        return IdentifierRef(type_name, value)
    source, slash, record_id = ref.partition("/")
    if slash and source in settings.sources:
        return RecordRef(source, record_id)
    return BareRef(ref)


def parse_identifier_ref(ref: str, settings: Settings) -> IdentifierRef | None:
    """Return the identifier that `ref` names without a look-up: `type:value` or a bare email address."""
    match parse_ref(ref, settings):
        case IdentifierRef() as identifier:
            return identifier
        case BareRef(text) if "@" in text:
            return IdentifierRef("email", text)
        case _:
            return None
