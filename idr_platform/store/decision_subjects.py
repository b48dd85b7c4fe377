"""The kinds of decision, and a typed subject for each. The JSON form of a subject is persisted."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from itertools import product
from typing import Any, ClassVar

type RecordKey = tuple[str, str]  # source and record_id


class DecisionKind(StrEnum):
    """The values of the `kind` column of the `decisions` table."""

    MERGE = "merge"
    SPLIT = "split"
    RETRACT = "retract"
    BLOCK = "block"
    UNDO = "undo"
    ERASE = "erase"
    ENTITY = "entity"
    MAPPING = "mapping"
    REDIRECT = "redirect"
    ASSIGN = "assign"
    DENY_SENDER = "deny_sender"


REGISTRY_KINDS = (
    DecisionKind.ENTITY,
    DecisionKind.MAPPING,
    DecisionKind.REDIRECT,
    DecisionKind.ASSIGN,
    DecisionKind.DENY_SENDER,
)


@dataclass(frozen=True)
class Subject:
    """The operands of a decision. Each subclass belongs to one `kind`."""

    kind: ClassVar[DecisionKind]

    @property
    def record_keys(self) -> tuple[RecordKey, ...]:
        """The records that the subject names."""
        return ()

    def to_json(self) -> dict[str, Any]:
        """Return the object that is stored in the `subject` column."""
        return asdict(self)


@dataclass(frozen=True)
class PairSubject(Subject):
    """Two non-empty groups of records. The first record of a group is the one that represents it."""

    left: tuple[RecordKey, ...]
    right: tuple[RecordKey, ...]

    @property
    def record_keys(self) -> tuple[RecordKey, ...]:
        return self.left + self.right

    @property
    def record_pairs(self) -> list[tuple[RecordKey, RecordKey]]:
        """Every pair of one `left` and one `right` record."""
        return list(product(self.left, self.right))

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {"records": [self.left[0], self.right[0]]}
        if len(self.record_keys) > 2:
            document["with"] = [self.left[1:], self.right[1:]]
        return document


@dataclass(frozen=True)
class MergeSubject(PairSubject):
    """Both groups are one person."""

    kind = DecisionKind.MERGE


@dataclass(frozen=True)
class SplitSubject(PairSubject):
    """The groups are different people."""

    kind = DecisionKind.SPLIT


@dataclass(frozen=True)
class BlockSubject(Subject):
    """An identifier that must link no records."""

    kind = DecisionKind.BLOCK
    identifier: str  # `type:value`


@dataclass(frozen=True)
class RetractRecordsSubject(Subject):
    """Records that are excluded from resolution."""

    kind = DecisionKind.RETRACT
    records: tuple[RecordKey, ...]

    @property
    def record_keys(self) -> tuple[RecordKey, ...]:
        return self.records


@dataclass(frozen=True)
class RetractSourceSubject(Subject):
    """One `file` of a source that is excluded from resolution, or the whole source if `file` is None."""

    kind = DecisionKind.RETRACT
    source: str
    file: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {"source": self.source} if self.file is None else asdict(self)


@dataclass(frozen=True)
class EraseSubject(Subject):
    """A completed erasure."""

    kind = DecisionKind.ERASE
    erasure: str  # the id in the erasure log


@dataclass(frozen=True)
class EntitySubject(Subject):
    """A registry entity that is added or changed."""

    kind = DecisionKind.ENTITY
    entity_id: str
    name: str
    fields: dict[str, str]


@dataclass(frozen=True)
class MappingSubject(Subject):
    """A key of a look-up table that maps to `entity_id`, or is blocked if that is None."""

    kind = DecisionKind.MAPPING
    table: str
    key: tuple[str, ...]
    entity_id: str | None


@dataclass(frozen=True)
class RedirectSubject(Subject):
    """An entity that redirects to the entity `to`, or is blocked if that is None."""

    kind = DecisionKind.REDIRECT
    entity_id: str
    to: str | None


@dataclass(frozen=True)
class AssignSubject(Subject):
    """Records that belong to an entity, and the sender that this approves, if any."""

    kind = DecisionKind.ASSIGN
    records: tuple[RecordKey, ...]
    entity_id: str
    sender: str | None = None

    @property
    def record_keys(self) -> tuple[RecordKey, ...]:
        return self.records


@dataclass(frozen=True)
class DenySenderSubject(Subject):
    """An email address or a domain that is never trusted."""

    kind = DecisionKind.DENY_SENDER
    sender: str


def format_record_key(record_key: RecordKey) -> str:
    """Return `source/record_id`."""
    return "/".join(record_key)


def parse_subject(kind: DecisionKind, document: dict[str, Any]) -> Subject | None:
    """Return the subject for a stored JSON object, or None if it is empty (an undo, or erased)."""
    if not document:
        return None
    if kind in (DecisionKind.MERGE, DecisionKind.SPLIT):
        left, right = (
            _parse_record_keys([first, *others])
            for first, others in zip(document["records"], document.get("with", ([], [])), strict=True)
        )
        return (MergeSubject if kind == DecisionKind.MERGE else SplitSubject)(left, right)
    if "records" in document:
        fields: dict[str, Any] = document | {"records": _parse_record_keys(document["records"])}
        return (AssignSubject if kind == DecisionKind.ASSIGN else RetractRecordsSubject)(**fields)
    if kind == DecisionKind.MAPPING:
        return MappingSubject(document["table"], tuple(document["key"]), document["entity_id"])
    return _FLAT_SUBJECT_TYPES[kind](**document)


def _parse_record_keys(pairs: list[list[str]]) -> tuple[RecordKey, ...]:
    return tuple((source, record_id) for source, record_id in pairs)


# The subjects whose fields need no conversion from JSON.
_FLAT_SUBJECT_TYPES: dict[DecisionKind, type[Subject]] = {
    subject_type.kind: subject_type
    for subject_type in (
        BlockSubject,
        RetractSourceSubject,
        EraseSubject,
        EntitySubject,
        RedirectSubject,
        DenySenderSubject,
    )
}
