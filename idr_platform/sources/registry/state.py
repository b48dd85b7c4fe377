"""The state of the registry, derived by replaying its active decisions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple, Self

from idr_platform.core.redirects import follow_redirects
from idr_platform.errors import IdrError
from idr_platform.settings.server import Registry
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.registry.key_normalisation import list_parent_domains, parse_domain
from idr_platform.store.decision_subjects import (
    AssignSubject,
    DenySenderSubject,
    EntitySubject,
    MappingSubject,
    RecordKey,
    RedirectSubject,
    Subject,
)
from idr_platform.store.journal.decisions import Decision

_NO_REPLY_ADDRESS = re.compile(r"([^@]*[._+-])?(no|do[._-]?not)[._-]?reply[^@]*@")

type MappingKey = tuple[str, ...]


class SenderStatus(StrEnum):
    TRUSTED = auto()
    SEVERAL_ENTITIES = auto()
    DENIED = auto()
    NO_REPLY = auto()


class LookupResult(NamedTuple):
    """An entity id, or the reason why there is none."""

    entity_id: str | None
    reason: QuarantineReason | None = None


@dataclass
class RegistryState:
    settings: Registry
    entities: dict[str, EntitySubject] = field(default_factory=dict)  # including merged and blocked ones
    mappings: dict[tuple[str, MappingKey], str | None] = field(default_factory=dict)  # None for a block
    tombstones: dict[str, str | None] = field(default_factory=dict)  # None for a block
    assignments: dict[RecordKey, str] = field(default_factory=dict)
    approvals: dict[str, dict[RecordKey, str]] = field(default_factory=dict)  # by sender
    denied: set[str] = field(default_factory=set)  # addresses and domains
    _ids_by_name: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def from_decisions(cls, decisions: Iterable[Decision], settings: Registry) -> Self:
        state = cls(settings, denied=set(map(normalise_denied_sender, settings.shared_senders)))
        for decision in decisions:
            if decision.is_active:
                state.apply_change(decision.subject)
        return state

    def apply_change(self, subject: Subject | None) -> None:
        """Apply one decision's `subject`. Subjects that do not concern the registry are ignored."""
        match subject:
            case EntitySubject(entity_id, name):
                if previous := self.entities.get(entity_id):
                    self._ids_by_name[_normalise_name(previous.name)].remove(entity_id)
                self.entities[entity_id] = subject
                self._ids_by_name.setdefault(_normalise_name(name), []).append(entity_id)
            case MappingSubject(table, key, target_id):
                self.mappings[table, key] = target_id
            case RedirectSubject(entity_id, target_id):
                self.tombstones[entity_id] = target_id
            case DenySenderSubject(sender):
                self.denied.add(sender)
            case AssignSubject(record_keys, entity_id, approved_sender):
                assignments = dict.fromkeys(record_keys, entity_id)
                self.assignments |= assignments
                if approved_sender and assignments:
                    self.approvals.setdefault(approved_sender, {}).update(assignments)

    def resolve_entity(self, entity_id: str | None) -> LookupResult:
        """Follow the redirects from `entity_id` to a live entity. None represents a block."""
        if entity_id is None:
            return LookupResult(None, QuarantineReason.BLOCKED_ENTITY)
        try:
            final_id = follow_redirects(entity_id, self.tombstones.get)
        except IdrError:
            return LookupResult(None, QuarantineReason.REDIRECT_CYCLE)
        if final_id in self.tombstones:
            return LookupResult(None, QuarantineReason.BLOCKED_ENTITY)
        if final_id not in self.entities:
            return LookupResult(None, QuarantineReason.NO_ENTITY)
        return LookupResult(final_id)

    def is_denied(self, sender: str) -> bool:
        return not self.denied.isdisjoint([sender, *list_parent_domains(parse_domain(sender) or "")])

    def is_trustable(self, sender: str) -> bool:
        """Return whether `sender` is neither denied nor a no-reply address.

        Checked when an approval is written and again when it is used, since a denial may come in between.
        """
        is_no_reply = not self.settings.trust_no_reply and _NO_REPLY_ADDRESS.match(sender)
        return not (self.is_denied(sender) or is_no_reply)

    def get_approved_entities(self, sender: str) -> set[LookupResult]:
        return set(map(self.resolve_entity, set(self.approvals.get(sender, {}).values())))

    def get_trusted_entity(self, sender: str) -> LookupResult | None:
        """Return the only entity that `sender` is approved for, or None. Merged entities count as one."""
        approved = self.get_approved_entities(sender)
        return approved.pop() if len(approved) == 1 and self.is_trustable(sender) else None

    def get_sender_status(self, sender: str) -> SenderStatus:
        if not self.is_trustable(sender):
            return SenderStatus.DENIED if self.is_denied(sender) else SenderStatus.NO_REPLY
        return SenderStatus.TRUSTED if self.get_trusted_entity(sender) else SenderStatus.SEVERAL_ENTITIES

    def find_by_name(self, name: str) -> list[str]:
        """Return the ids of the entities named `name` in any case and spacing, including tombstoned ones."""
        return list(self._ids_by_name.get(_normalise_name(name), ()))


def _normalise_name(name: str) -> str:
    return " ".join(name.casefold().split())


def normalise_denied_sender(text: str) -> str:
    """Return an address in lower case, and `@vendor.com` or `*@vendor.com` as a domain."""
    text = text.strip().lower().removeprefix("*").removeprefix("@")
    return text if "@" in text else parse_domain(text) or text
