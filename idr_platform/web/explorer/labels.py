"""Plain-English display labels for the codes that the explorer shows."""

LABELS = {
    "user_id": "Login",
    "anonymous_id": "Cookie",
    "device_id": "Device",
    "order_id": "Order",
    "loyalty_id": "Loyalty number",
    "sms": "SMS",
    "*": "Every purpose",
    # Comparison fields of the matching model.
    "prior": "Starting odds",
    "given": "First name",
    "middle": "Middle name",
    "family": "Last name",
    "birth": "Date of birth",
    "source": "Their sources",
    "related": "Could be relatives",
    # Refusal reasons.
    "kept_apart": "Split by a decision",
    "unique_source": "Two rows of a unique source",
    "blocked_value": "Placeholder or blocked",
    "shared_identifier": "Shared by too many",
    "profile_limit": "Too many for one person",
    "conflicting_person": "Different people",
    "uncorroborated": "Not enough alone",
    "component_ceiling": "Profile too large",
    "probabilistic_bridge": "Alike, needs review",
    "below_threshold": "Not alike enough",
    "group_evidence": "Other records disagree",
    "not_compared": "Never compared",
    "type_disabled": "Type switched off",
    "requires_more": "Needs a second identifier",
    "other_holder": "Held by several",
    # Evidence for a profile change.
    "observed": "A shared identifier",
    "guessed": "A probabilistic match",
    "decision": "A decision",
    "reassigned": "Anonymous events found their owner",
    "link_gone": "A row, rule or decision changed",
    # Ledger entry states.
    "to_add": "To be added",
    "to_remove": "To be removed",
    "accepted": "Accepted, not yet confirmed",
    "removing": "Removal to be sent",
    "leaving": "Removal accepted",
    "released": "Passing to another profile",
    "blocked": "Removal refused",
    # Quarantine reasons and pseudo file names.
    "no_entity": "No organisation known",
    "ambiguous_entity": "Fits two organisations",
    "invalid_json": "Invalid JSON",
    "not_an_object": "Not a JSON object",
    "$mail": "saved mail",
    "$received": "received over HTTP",
}
# The page title and button text for each decision kind.
DECISION_PROMPTS = {
    "merge": ("Merge them into one person?", "Merge"),
    "split": ("Split them into different people?", "Split"),
    "retract": ("Retract it?", "Retract"),
    "block": ("Stop this value from linking anyone?", "Block"),
    "undo": ("Undo this decision?", "Undo"),
}
# The CSS class of a status tag. The default is "warning".
STATUS_CLASSES = {
    **dict.fromkeys(("published", "approved", "confirmed", "granted"), "success"),
    **dict.fromkeys(("failed", "diverged", "interrupted", "rejected", "blocked", "withdrawn"), "error"),
}


def get_label(code: str) -> str:
    """Return the label of `code`. An unlisted code, such as a custom field, is converted to sentence case."""
    code = code.removeprefix("field:").removeprefix("number:")
    return LABELS.get(code) or (code[:1].upper() + code[1:]).replace("_", " ")
