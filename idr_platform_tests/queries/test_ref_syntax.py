import pytest

from idr_platform.queries.ref_syntax import BareRef, IdentifierRef, RecordRef, parse_identifier_ref, parse_ref
from idr_platform.settings import Settings

SETTINGS = Settings.model_validate({"sources": {"crm": {"path": "crm.csv", "columns": {"email": "email"}}}})


@pytest.mark.parametrize(
    ("ref", "expected", "expected_identifier"),
    [
        (" EMAIL :a@moss.org ", IdentifierRef("email", "a@moss.org"), ("email", "a@moss.org")),
        ("user_id:crm/1:2", IdentifierRef("user_id", "crm/1:2"), ("user_id", "crm/1:2")),
        ("crm/a@moss.org", RecordRef("crm", "a@moss.org"), None),
        ("crm/email:1/2", RecordRef("crm", "email:1/2"), None),
        ("a/b@moss.org", BareRef("a/b@moss.org"), ("email", "a/b@moss.org")),
        ("unknown:1", BareRef("unknown:1"), None),
        ("", BareRef(""), None),
    ],
)
def test_parse_ref_accepts_only_configured_prefixes(ref, expected, expected_identifier):
    parsed = parse_ref(ref, SETTINGS)

    assert (type(parsed), parsed) == (type(expected), expected)
    assert parse_identifier_ref(ref, SETTINGS) == expected_identifier
