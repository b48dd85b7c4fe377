import polars as pl
import pytest

from idr_platform.core.normalise.identifiers import build_link_key, compute_link_key
from idr_platform.settings.rules import BUILT_IN_TYPES

UUID = "7c52ca9b-9eab-4d04-80b3-40f10b0c54ab"


@pytest.mark.parametrize(
    ("type_", "value", "expected"),
    [
        ("user_id", UUID.upper(), UUID),
        ("order_id", UUID.title(), UUID),
        ("user_id", "A" * 36, "A" * 36),
        ("anonymous_id", "GA1.1.1843920571.1772355600", "1843920571.1772355600"),
        ("loyalty_id", "GA1.2-2.1843920571.1772355600", "1843920571.1772355600"),
        ("anonymous_id", "GA1.1.visitor", "GA1.1.visitor"),
        ("user_id", "0035g00000AbCdEAAV", "0035g00000AbCdE"),
        ("user_id", "001A0000006Vm9rIAC", "001A0000006Vm9r"),
        ("user_id", "ABCDEABCDEABCDE555", "ABCDEABCDEABCDE"),
        ("user_id", "0035g00000abcde", "0035g00000abcde"),
        # Each of these has one wrong check character.
        ("user_id", "0035g00000AbCdEBAV", "0035g00000AbCdEBAV"),
        ("user_id", "0035g00000AbCdEABV", "0035g00000AbCdEABV"),
        ("user_id", "0035g00000AbCdEAAA", "0035g00000AbCdEAAA"),
        ("user_id", "123456789012345001", "123456789012345001"),
    ],
)
def test_link_key_folds_formats_of_one_id(type_, value, expected):
    rule = BUILT_IN_TYPES[type_]
    keys = pl.DataFrame({"value": [value, None]}).select(build_link_key(type_, pl.col("value"), rule))

    assert keys.to_series().to_list() == [expected, None]
    assert compute_link_key(type_, value, rule) == expected
