from idr_platform.settings import Settings
from idr_platform.settings.rules import list_person_types, list_weak_types

DECLARED_TYPES = {
    "eu_order_id": {},
    "forum_id": {"strength": "login"},
    "tv_id": {"strength": "weak"},
    "phone": {"enabled": False},
}


def test_list_person_types_excludes_every_order_type_and_weak_type():
    types = Settings(identifiers=DECLARED_TYPES).types

    assert list_person_types(types) == ["user_id", "forum_id", "loyalty_id", "email", "phone"]


def test_list_weak_types_includes_declared_types():
    assert list_weak_types(Settings(identifiers=DECLARED_TYPES).types) == [
        "anonymous_id",
        "device_id",
        "tv_id",
    ]
