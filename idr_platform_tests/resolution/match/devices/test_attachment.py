import math
import random
from datetime import datetime, timedelta

import polars as pl
import pytest

from idr_platform.resolution.match.devices.observations import parse_networks
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.tables import Table
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,user_id,anonymous_id,ip,user_agent,time\n"
COLUMNS = {name: name for name in HEADER.strip().split(",")[1:]}
SETTINGS = {"sources": {"web": {"path": "web", "kind": "event", "key": "id", "columns": COLUMNS}}}
DEVICES_ENABLED = "matching.devices.enabled=true"
HOME_IP = "203.0.113.7"


def build_event(name, *, user="", cookie=None, ip=HOME_IP, agent="Safari", minutes=0):
    time = datetime.fromisoformat("2026-03-01T12:00:00Z") + timedelta(minutes=minutes)
    return f"{name},{user},cookie-{cookie or name},{ip},{agent},{time.isoformat()}\n"


ANA, VISITOR = build_event("ana", user="u1"), build_event("visitor", minutes=10)


def create_and_run_project(path, events, *overrides):
    project = ProjectDirectory(path, {"web/a.csv": HEADER + "".join(events)}, SETTINGS)
    project.run_pipeline(*overrides)
    return project


def list_merged_profiles(project):
    return [
        [record.removeprefix("web/") for record in profile]
        for profile in project.read_profiles()
        if len(profile) > 1
    ]


def test_attach_devices_links_visitor_only_while_enabled(tmp_path):
    other_network_event = build_event("later", cookie="visitor", ip="198.51.100.9", minutes=900)
    project = create_and_run_project(tmp_path, [ANA, VISITOR, other_network_event])
    deterministic_keyring = project.read_keyring()
    assert list_merged_profiles(project) == [["later", "visitor"]]

    project.run_pipeline(DEVICES_ENABLED)

    assert list_merged_profiles(project) == [["ana", "later", "visitor"]]
    [link] = project.read_table("links").filter(pl.col("class") == "guessed").to_dicts()
    assert (link["record_id"], link["other_record_id"]) == ("visitor", "ana")
    assert 0.8 < link["probability"] == project.read_table("profiles")["confidence"].item() < 1
    weights = (
        read_current_snapshot(project.project.directory)
        .scan_table(Table.SCORED_PAIRS)
        .select("^weight:.*$")
        .collect()
    )
    odds = link["probability"] / (1 - link["probability"])
    assert sum(weights.row(0)) == pytest.approx(math.log2(odds), abs=1e-4)
    assert min(weights.select("weight:ip", "weight:user_agent", "weight:timing").row(0)) > 0

    project.run_pipeline()
    assert project.read_keyring() == deterministic_keyring
    project.run_pipeline(DEVICES_ENABLED, "matching.enabled=false")
    assert project.read_keyring() == deterministic_keyring


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([build_event("visitor", ip="203.0.113.8")], id="another network"),
        pytest.param([build_event("visitor", agent="Chrome")], id="another user agent"),
        pytest.param([build_event("visitor", agent="")], id="no user agent"),
        pytest.param([build_event("visitor", minutes=60 * 24 * 9)], id="days later"),
        pytest.param([f"visitor,,c,{HOME_IP},Safari,\n"], id="undated"),
        pytest.param([build_event("bo", user="u2")], id="a known person"),
        pytest.param([VISITOR, build_event("bo", user="u2", minutes=60 * 24 * 20)], id="two who fit"),
        pytest.param(
            [VISITOR, *(build_event(f"k{n}", user=f"k{n}", agent="Edge", minutes=10**5) for n in range(6))],
            id="an office",
        ),
        pytest.param([VISITOR, *(build_event(f"v{n}", agent=f"A{n}") for n in range(20))], id="a cafe"),
    ],
)
def test_attach_devices_ignores_weak_or_ambiguous_evidence(tmp_path, others):
    assert list_merged_profiles(create_and_run_project(tmp_path, [ANA, *others], DEVICES_ENABLED)) == []


def test_attach_devices_lowers_confidence_for_competing_housemate(tmp_path):
    without_housemate = create_and_run_project(tmp_path / "a", [ANA, VISITOR], DEVICES_ENABLED)
    with_housemate = create_and_run_project(
        tmp_path / "b", [ANA, VISITOR, build_event("bo", user="u2", agent="Chrome")], DEVICES_ENABLED
    )

    assert list_merged_profiles(with_housemate) == [["ana", "visitor"]]
    assert (
        with_housemate.read_table("profiles")["confidence"].min()
        < without_housemate.read_table("profiles")["confidence"].min() - 0.05
    )


def test_attach_devices_never_merges_two_known_people(tmp_path):
    other_home = {"ip": "198.51.100.9", "minutes": 5000}
    events = [
        ANA,
        VISITOR,
        build_event("again", cookie="visitor", **other_home),
        build_event("bo", user="u2", **other_home),
    ]

    assert list_merged_profiles(create_and_run_project(tmp_path, events, DEVICES_ENABLED)) == [
        ["again", "visitor"]
    ]


def test_attach_devices_respects_split_decision(tmp_path):
    project = create_and_run_project(
        tmp_path, [ANA, VISITOR, build_event("more", cookie="visitor", minutes=11)], DEVICES_ENABLED
    )

    project.run_cli("split", "web/ana", "web/visitor")
    project.run_pipeline(DEVICES_ENABLED)

    assert list_merged_profiles(project) == [["more", "visitor"]]


def test_new_event_triggers_full_run_that_removes_attachment(tmp_path):
    project = create_and_run_project(tmp_path, [ANA, VISITOR], DEVICES_ENABLED)
    assert list_merged_profiles(project) == [["ana", "visitor"]]

    state = (
        project.write_files({"web/b.csv": HEADER + build_event("bo", user="u2", minutes=20)})
        .run_pipeline(DEVICES_ENABLED)
        .state
    )

    assert state.mode == "full" and "matching.devices" in state.reason
    assert list_merged_profiles(project) == []


def generate_home_events(returning_fraction):
    """Return events for homes with one known person and one visitor, who is that person in some fraction."""
    rng, events = random.Random(0), []
    for home in range(400):
        ip, agent = f"10.0.{home // 200}.{home % 200 + 1}", rng.randrange(8)
        is_same = rng.random() < returning_fraction
        soon = is_same and rng.random() < 0.5
        visit = {
            "agent": agent if is_same and rng.random() < 0.6 else rng.randrange(8),
            "minutes": rng.randrange(45 if soon else 20_000),
        }
        events += [build_event(f"k{home}", user=f"u{home}", ip=ip, agent=agent)]
        events += [build_event(f"{'same' if is_same else 'housemate'}{home}", ip=ip, **visit)]
    return events


def test_attachment_prior_adapts_to_fraction_of_returning_visitors(tmp_path):
    profiles = list_merged_profiles(
        create_and_run_project(tmp_path / "a", generate_home_events(returning_fraction=0.6), DEVICES_ENABLED)
    )
    correct = [pair for pair in profiles if pair[1].startswith("same")]

    assert len(correct) >= 50 and len(correct) >= 0.9 * len(profiles)
    assert (
        list_merged_profiles(
            create_and_run_project(
                tmp_path / "b", generate_home_events(returning_fraction=0), DEVICES_ENABLED
            )
        )
        == []
    )


def test_attach_devices_is_independent_of_row_order(tmp_path):
    events = generate_home_events(returning_fraction=0.6)
    forward, backward = (
        create_and_run_project(tmp_path / name, rows, DEVICES_ENABLED)
        .read_table("links")
        .drop("profile_id")
        .sort(pl.all())
        for name, rows in (("a", events), ("b", events[::-1]))
    )

    assert forward["probability"].count() and forward.equals(backward)


def test_parse_networks_normalises_addresses_and_rejects_unusable_ones():
    expected = {
        HOME_IP: HOME_IP,
        f"::ffff:{HOME_IP}": HOME_IP,
        f"{HOME_IP}, 10.0.0.1": HOME_IP,
        "2001:DB8:1:2::5": "2001:0db8:0001:0002",
        "2001:db8:1:2:aaaa::9": "2001:0db8:0001:0002",
        **dict.fromkeys(
            ("0.0.0.0", "127.0.0.1", "::1", "203.0.113.0", "2001:db8:1::", "unknown", "1.2.3.999")
        ),
    }

    assert parse_networks(pl.Series(list(expected))).to_list() == list(expected.values())
