import pytest

from idr_platform.core.columns import RECORD_COLUMNS
from idr_platform.errors import IdrError
from idr_platform.settings import load_project
from idr_platform.settings.sources import RECORD_ROLES, Source


def test_record_roles_match_record_columns():
    assert ("record_id", *RECORD_ROLES) == tuple(RECORD_COLUMNS)


def test_source_columns_extend_and_disable_segment_defaults():
    source = Source(format="segment", columns={"card": "traits.card", "device_id": []})
    assert source.identifier_types == ["user_id", "order_id", "email", "phone", "anonymous_id", "card"]


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("columns: {record_id: id}", "columns.record_id"),
        ("fields: {city: Town}", "fields.city"),
        ("date_orders: {Born: dmy}", "date_orders.Born"),
        ("line_items: true", "line_items"),
        ("region: Germany", "crm.region"),
        ("encoding: klingon", "encoding"),
        ("delimiter: semicolon", "crm.delimiter"),
    ],
)
def test_load_project_names_invalid_source_setting(tmp_path, setting, key):
    (tmp_path / "idr.yaml").write_text(f"sources:\n  crm:\n    {setting}\n")
    with pytest.raises(IdrError, match=key):
        load_project(tmp_path / "idr.yaml")


def test_unset_delimiter_does_not_change_source_fingerprint_input():
    assert Source(path="crm.csv").model_dump(exclude_defaults=True) == {"path": "crm.csv"}
