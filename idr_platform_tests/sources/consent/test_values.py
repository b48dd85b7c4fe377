import pytest

from idr_platform.settings.sources import ConsentValue
from idr_platform.sources.consent.values import classify_consent

VALUES = {
    ConsentValue.GRANTED: ["1", "Yes!", "✓"],
    ConsentValue.NONE: ["", "-", "[]"],
    ConsentValue.UNRESOLVED: ["-1", "yes?", "❌"],
}


@pytest.mark.parametrize(
    ("value", "expected"), [(value, meaning) for meaning, values in VALUES.items() for value in values]
)
def test_classify_consent_does_not_discard_signs_or_symbols(value, expected):
    assert classify_consent(value, "Newsletter", {}) is expected
