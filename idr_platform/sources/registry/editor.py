"""Validate changes to the registry against its current state, and journal them as decisions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.settings import Project
from idr_platform.settings.sources import to_column_list
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.registry.key_normalisation import (
    check_domain_is_exclusive,
    generate_entity_id,
    normalise_keys,
    normalise_senders,
    parse_domain,
    parse_entity_id,
)
from idr_platform.sources.registry.state import MappingKey, RegistryState, normalise_denied_sender
from idr_platform.store.decision_subjects import (
    AssignSubject,
    DenySenderSubject,
    EntitySubject,
    MappingSubject,
    RecordKey,
    RedirectSubject,
    Subject,
)
from idr_platform.store.journal.decisions import DecisionRepository, read_decisions


class RegistryEditor:
    """Collects changes to a registry state. A change that is already in effect is not recorded again.

    Parameters named `entity` take a current id, a former id or a name.
    """

    def __init__(self, state: RegistryState) -> None:
        self.state = state
        self.changes: list[Subject] = []
        self.decision_numbers: list[int] = []  # set when the changes are journalled

    def register_entity(self, name: str, entity_id: str | None = None, fields: Mapping[str, str] = {}) -> str:
        """Add or rename an entity, and return its id. The id is generated if `entity_id` is None."""
        settings = self.state.settings
        if not name.strip():
            raise IdrError("An entity needs a name.")
        if entity_id is not None:
            entity_id = parse_entity_id(entity_id, settings)
        elif namesakes := set(self.state.find_by_name(name)) - set(self.state.tombstones):
            raise IdrError(f"{min(namesakes)} already has that name. To add a namesake, give it an id.")
        else:
            entity_id = generate_entity_id(settings)
        if entity_id is None:
            raise IdrError(
                f"Entity ids look like {generate_entity_id(settings)}. Set `registry.id_format` and "
                "`id_prefix` to those of your trusted source, or keep its ids in a mapping."
            )
        if entity_id in self.state.tombstones:
            raise IdrError(f"{entity_id} is merged or blocked, and cannot be registered again.")
        previous = self.state.entities.get(entity_id)
        entity = EntitySubject(entity_id, name.strip(), (previous.fields if previous else {}) | dict(fields))
        if entity != previous:
            self._record_change(entity)
        return entity_id

    def map_key(self, table: str, key: Sequence[str], entity: str | None, *, replace: bool = False) -> None:
        """Map `key` of `table` to `entity`, or block it if `entity` is None.

        Raises IdrError if the key is already mapped differently, unless `replace` is set.
        """
        key = self._normalise_key(table, key)
        target_id = None if entity is None else self.find_live_entity(entity)
        if (table, key) in self.state.mappings:
            previous = self.state.resolve_entity(self.state.mappings[table, key])
            if previous == self.state.resolve_entity(target_id):
                return
            if not replace and (previous.entity_id or previous.reason is QuarantineReason.BLOCKED_ENTITY):
                status = f"mapped to {previous.entity_id}" if previous.entity_id else "blocked"
                raise IdrError(f"That key of `{table}` is already {status}. Set `replace` to change it.")
        self._record_change(MappingSubject(table, key, target_id))

    def merge_entity(self, entity: str, into: str) -> None:
        """Redirect `entity` to `into`. `entity` may be an id that was never registered."""
        source_id, target_id = self._find_entity_id(entity), self.find_live_entity(into)
        if source_id in self.state.tombstones:
            if self.state.resolve_entity(source_id).entity_id != target_id:
                raise IdrError(f"{source_id} is already merged or blocked. Undo that decision first.")
        elif source_id == target_id:
            raise IdrError("That merge would make a cycle of redirects.")
        else:
            self._record_change(RedirectSubject(source_id, target_id))

    def block_entity(self, entity: str) -> None:
        """Add a tombstone without a redirect, which sends the entity's records to quarantine."""
        entity_id = self._find_entity_id(entity)
        if self.state.tombstones.get(entity_id, "") is not None:
            self._record_change(RedirectSubject(entity_id, None))

    def assign_record(self, record_key: RecordKey, entity: str, sender: str | None) -> None:
        """Assign one record to `entity`, and approve its `sender` if that is trustable."""
        entity_id = self.find_live_entity(entity)
        approved_sender = sender if sender and self.state.is_trustable(sender) else None
        needs_approval = approved_sender and record_key not in self.state.approvals.get(approved_sender, {})
        if self.state.assignments.get(record_key) != entity_id or needs_approval:
            self._record_change(AssignSubject((record_key,), entity_id, approved_sender))

    def deny_sender(self, sender: str) -> None:
        """Stop trusting an email address, or every address of a domain."""
        text = normalise_denied_sender(sender)
        denied = normalise_senders(pl.Series([text])).item() if "@" in text else parse_domain(text)
        if denied is None:
            raise IdrError("`sender` must be an email address or a domain.")
        if denied not in self.state.denied:
            self._record_change(DenySenderSubject(denied))

    def find_live_entity(self, entity: str) -> str:
        """Return the id of the live entity that `entity` resolves to. Raises IdrError if there is none."""
        entity_id, reason = self.state.resolve_entity(self._find_entity_id(entity))
        if reason is QuarantineReason.BLOCKED_ENTITY:
            raise IdrError("That entity is blocked.")
        if reason is QuarantineReason.REDIRECT_CYCLE:
            raise IdrError("That entity's redirects form a cycle.")
        if entity_id is None:
            raise IdrError("No entity has that id.")
        return entity_id

    def _find_entity_id(self, entity: str) -> str:
        if entity_id := parse_entity_id(entity, self.state.settings):
            return entity_id
        namesakes = self.state.find_by_name(entity)
        candidates = [each for each in namesakes if each not in self.state.tombstones] or namesakes
        if not candidates:
            raise IdrError("No entity has that id or name.")
        if len(candidates) > 1:
            raise IdrError(f"{len(candidates)} entities have that name. Give an id.")
        return candidates[0]

    def _normalise_key(self, table: str, key: Sequence[str]) -> MappingKey:
        tables = self.state.settings.tables
        if table not in tables:
            raise IdrError(
                f"No look-up in `registry.sources` uses that table. Tables: {', '.join(tables) or 'none'}."
            )
        by, part_count = tables[table].key_format
        parts = normalise_keys(by, pl.Series(key, dtype=pl.String))
        if len(parts) != part_count or parts.has_nulls():
            expected = " and ".join(to_column_list(tables[table].columns)) if by == "mapping" else f"one {by}"
            raise IdrError(f"A key of `{table}` is {expected}, not blank and not rounded by a spreadsheet.")
        if by == "domain":
            check_domain_is_exclusive(key[0])
        return tuple(parts)

    def _record_change(self, subject: Subject) -> None:
        self.state.apply_change(subject)
        self.changes.append(subject)


def read_registry_state(project: Project) -> RegistryState:
    return RegistryState.from_decisions(read_decisions(project.directory), project.settings.registry)


@contextmanager
def edit_registry(project: Project, author: str, note: str | None = None) -> Iterator[RegistryEditor]:
    """Yield an editor, and journal its changes in one transaction that excludes other decisions."""
    with DecisionRepository.open(project.directory, immediate=True) as decisions:
        state = RegistryState.from_decisions(decisions.list_decisions(), project.settings.registry)
        editor = RegistryEditor(state)
        yield editor
        editor.decision_numbers = [decisions.add_decision(each, author, note) for each in editor.changes]
