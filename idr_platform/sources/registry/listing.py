"""List the registry's contents as JSON-compatible values, for the CLI and the HTTP API."""

from typing import Any

from idr_platform.sources.registry.state import RegistryState


def list_entities(state: RegistryState) -> list[dict[str, Any]]:
    """Return the live entities sorted by name, each with its mappings and former ids."""
    entities: dict[str, dict[str, Any]] = {
        entity_id: entity.to_json() | {"mappings": [], "former_ids": []}
        for entity_id, entity in state.entities.items()
        if entity_id not in state.tombstones
    }
    for (table, key), target_id in sorted(state.mappings.items()):
        if entity_id := state.resolve_entity(target_id).entity_id:
            entities[entity_id]["mappings"].append({"table": table, "key": list(key)})
    for former_id in sorted(state.tombstones):
        if entity_id := state.resolve_entity(former_id).entity_id:
            entities[entity_id]["former_ids"].append(former_id)
    return sorted(entities.values(), key=lambda entity: (entity["name"].casefold(), entity["entity_id"]))


def list_senders(state: RegistryState) -> list[dict[str, Any]]:
    """Return each approved or denied sender, with its status, approval count and trusted entity."""
    return [
        {
            "sender": sender,
            "standing": state.get_sender_status(sender),
            "approvals": len(state.approvals.get(sender, {})),
            "entity_id": trusted.entity_id if (trusted := state.get_trusted_entity(sender)) else None,
        }
        for sender in sorted({*state.approvals, *state.denied})
    ]
