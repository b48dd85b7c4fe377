import pytest

from idr_platform.core.columns import MICROSECONDS_PER_DAY
from idr_platform.resolution.guard.cluster_summary import ClusterSummary
from idr_platform.resolution.guard.merge_rules import PROBABILISTIC_LINK_TYPE, find_refusal_reason
from idr_platform.settings import Settings


def build_summary(name=None, birth_date=None, *, day=0, multi_record=False, ssn=None, **values):
    return ClusterSummary(
        values={
            type_: dict.fromkeys(text.split(), day * MICROSECONDS_PER_DAY) for type_, text in values.items()
        },
        names={tuple(name.split())} if name else set(),
        birth_dates={birth_date} if birth_date else set(),
        id_numbers={("ssn", ssn)} if ssn else set(),
        is_multi_record=multi_record,
    )


@pytest.mark.parametrize(
    ("left", "right", "link_type", "reason"),
    [
        (build_summary(user_id="u1"), build_summary(user_id="u2"), "email", "profile_limit"),
        (build_summary(email="a b c"), build_summary(email="d e f"), "loyalty_id", "profile_limit"),
        (build_summary(email="a b c"), build_summary(email="d e f"), "user_id", None),
        (
            build_summary("ana brisco", email="a b c"),
            build_summary("ana brisco", email="d e f"),
            "loyalty_id",
            None,
        ),
        (build_summary(email="a b c d e f g"), build_summary(email="g"), "email", None),
        (build_summary("mario rossi"), build_summary("maria rossi"), "email", "conflicting_person"),
        (build_summary("mario rossi"), build_summary("maria rossi"), "user_id", None),
        (build_summary("robert haldane"), build_summary("bob okafor"), "email", None),
        (build_summary("ana brisco", "19840709"), build_summary("ana brisco", "19870211"), "email", None),
        (
            build_summary("ana brisco", "19840709"),
            build_summary("ana brisco", "19511230"),
            "email",
            "conflicting_person",
        ),
        (build_summary(birth_date="19840709"), build_summary(birth_date="19840907"), "email", None),
        (
            build_summary(birth_date="19840709"),
            build_summary(birth_date="19870211"),
            "email",
            "conflicting_person",
        ),
        (
            build_summary("ed brisco", ssn="518204477"),
            build_summary(ssn="603917250"),
            "email",
            "conflicting_person",
        ),
        (
            build_summary("ed brisco", ssn="518204477"),
            build_summary("ed brisco", ssn="603917250"),
            "email",
            None,
        ),
        (build_summary("ed brisco", ssn="518204477"), build_summary(ssn="518204487"), "email", None),
        (build_summary("ed brisco", ssn="518204477"), build_summary(ssn="XXXXX4477"), "email", None),
        (build_summary(email="a"), build_summary(email="b"), "phone", "uncorroborated"),
        (
            build_summary("r haldane", email="a"),
            build_summary("robert haldane", email="b"),
            "device_id",
            "uncorroborated",
        ),
        (
            build_summary("bob haldane", email="a"),
            build_summary("robert haldane", email="b"),
            "device_id",
            None,
        ),
        (build_summary(order_id="1"), build_summary(order_id="2"), "device_id", None),
        (
            build_summary("anya patel", "20010609"),
            build_summary("maya patel", "20010609"),
            PROBABILISTIC_LINK_TYPE,
            "conflicting_person",
        ),
        (
            build_summary("anya patel", "20010609", ssn="518204477"),
            build_summary("maya patel", ssn="518204477"),
            PROBABILISTIC_LINK_TYPE,
            None,
        ),
        (
            build_summary("anya patel", "20010609"),
            build_summary("mqyz patel", "20010609"),
            PROBABILISTIC_LINK_TYPE,
            None,
        ),
        (
            build_summary(multi_record=True),
            build_summary(multi_record=True),
            PROBABILISTIC_LINK_TYPE,
            "probabilistic_bridge",
        ),
        (
            build_summary("daniel quell", "20010609", email="a"),
            build_summary("daniela quell", "20010609", email="b"),
            PROBABILISTIC_LINK_TYPE,
            "conflicting_person",
        ),
    ],
)
def test_find_refusal_reason_with_default_settings(left, right, link_type, reason):
    assert (
        find_refusal_reason(left, right, link_type, Settings())
        == find_refusal_reason(right, left, link_type, Settings())
        == reason
    )


@pytest.mark.parametrize(("day", "reason"), [(20, "profile_limit"), (40, None)])
def test_profile_limit_counts_values_within_window(day, reason):
    settings = Settings(identifiers={"email": {"limit": 2, "window_days": 30}})
    assert (
        find_refusal_reason(
            build_summary(email="a b"), build_summary(email="c", day=day), "loyalty_id", settings
        )
        == reason
    )


def test_profile_limit_applies_to_each_login_type_separately():
    settings = Settings(identifiers={"forum_id": {"strength": "login"}})
    assert (
        find_refusal_reason(build_summary(user_id="7"), build_summary(forum_id="8"), "email", settings)
        is None
    )
    assert (
        find_refusal_reason(build_summary(forum_id="7"), build_summary(forum_id="8"), "email", settings)
        == "profile_limit"
    )
