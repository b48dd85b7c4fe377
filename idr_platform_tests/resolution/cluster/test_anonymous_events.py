import pytest

from idr_platform_tests.projects import ProjectDirectory

EVENTS = """id,user_id,anonymous_id,device_id,time
early,,,tablet,2026-03-01T08:00:00Z
ines,u1,,tablet,2026-03-01T09:00:00Z
between,,visit-1,tablet,2026-03-01T09:10:00Z
rafi,u2,,tablet,2026-03-01T10:00:00Z
late,,visit-2,tablet,2026-03-01T10:10:00Z
no-device,,visit-2,,2026-03-01T10:20:00Z
own-cookie,,hers,tablet,2026-03-01T11:00:00Z
elsewhere,u1,hers,,2026-03-02T09:00:00Z
"""
COLUMNS = {name: name for name in ("user_id", "anonymous_id", "device_id", "time")}
SETTINGS = {"sources": {"web": {"path": "web.csv", "kind": "event", "key": "id", "columns": COLUMNS}}}


@pytest.mark.parametrize(
    ("policy", "owners"),
    [
        ("signed_in", ["ines", "ines", "rafi", "rafi"]),
        ("first", ["ines"] * 4),
        ("last", ["rafi"] * 4),
        ("nobody", [None] * 4),
    ],
)
def test_anonymous_events_on_multi_user_device_follow_policy(tmp_path, policy, owners):
    project = ProjectDirectory(tmp_path, {"web.csv": EVENTS}, SETTINGS)
    project.run_pipeline(f"guards.anonymous={policy}")
    keyring = project.read_keyring()

    profile_ids = [keyring[f"web/{event}"] for event in ("early", "between", "late", "no-device")]
    assert profile_ids == [keyring.get(f"web/{owner}") for owner in owners]
    assert keyring["web/own-cookie"] == keyring["web/ines"] != keyring["web/rafi"]


def test_anonymous_events_on_shared_device_have_no_profile(tmp_path):
    project = ProjectDirectory(tmp_path, {"web.csv": EVENTS}, SETTINGS)
    project.run_pipeline("guards.max_people=1")
    assert project.read_table("unplaced").select("record_id", "reason").rows() == [
        (event, "shared_identifier") for event in ("between", "early", "late")
    ]


def test_event_just_before_sign_in_belongs_to_person_who_signs_in(tmp_path):
    events = EVENTS + "idle,,,tablet,2026-03-01T09:29:00Z\nlanding,,,tablet,2026-03-01T09:59:00Z\n"
    project = ProjectDirectory(tmp_path, {"web.csv": events}, SETTINGS)
    project.run_pipeline()
    keyring = project.read_keyring()

    assert (keyring["web/idle"], keyring["web/landing"]) == (keyring["web/ines"], keyring["web/rafi"])
