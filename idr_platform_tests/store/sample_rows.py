"""A minimal source for the store's tests."""

SETTINGS = {
    "sources": {"crm": {"path": "crm", "key": "id", "columns": {"email": "email"}}},
    "matching": {"enabled": False},
}


def build_csv(record_ids, person_count=1000):
    """Return one row per id. Ids that are equal modulo `person_count` have the same email."""
    return "id,email\n" + "".join(f"{number},p{number % person_count}@moss.org\n" for number in record_ids)
