import json

import pytest
from click.testing import _NamedTextIOWrapper

from idr_platform_tests.projects import ProjectDirectory

CRM = """\
id,first_name,last_name,email,phone,date_of_birth,address,postcode,updated_at
1,Alma,Reyes,alma@fernhill.org,,,,,2026-01-01
2,,,alma@fernhill.org,(415) 867-2214,,,,2026-01-02
3,,,,(415) 867-2214,,,,2026-01-03
4,Mario,Lind,home@lind.org,,,,,2026-01-04
5,Maria,Lind,home@lind.org,,,,,2026-01-05
6,,,test@test.com,,,,,2026-01-06
7,,,test@test.com,,,,,2026-01-07
8,Ottilie,Zylstra,,,1984-03-09,418 Alder St,97205,2026-01-08
9,Ottilie,Zylsta,,,1984-03-09,418 Alder Street,97205,2026-01-09
10,Quentin,Abara,q@abara.org,,1971-06-02,9 Elm Rd,10012,2026-01-10
11,Quentin,Abara,q@abara.org,,,,,2026-01-11
12,Quentin,Abara,abara@work.org,,1971-06-02,9 Elm Rd,10012,2026-01-12
13,Quentin,Abara,abara@work.org,,,,,2026-01-13
"""


def create_workspace(path):
    workspace = ProjectDirectory(path, {"crm.csv": CRM})
    workspace.run_pipeline()
    return workspace


@pytest.fixture(scope="module")
def resolved_workspace(tmp_path_factory):
    return create_workspace(tmp_path_factory.mktemp("shop"))


def run_why(workspace, ref, other_ref):
    """Return the output of `idr why --json`, and check that the text output names the first record."""
    explanation = json.loads(workspace.run_cli("why", ref, other_ref, "--json").stdout)
    assert explanation["ends"][0]["record"] in workspace.run_cli("why", ref, other_ref).stdout
    return explanation


def run_show(workspace, ref):
    assert workspace.run_cli("show", ref).stdout.startswith("Profile p_")
    return json.loads(workspace.run_cli("show", ref, "--json").stdout)[0]


def test_why_lists_each_link_with_its_times(resolved_workspace):
    chain = run_why(resolved_workspace, "crm/1", "crm/3")["chain"]
    assert [
        (step["record"], step["value"], step["other_record"], step["other_time"][:10]) for step in chain
    ] == [
        ("crm/1", "alma@fernhill.org", "crm/2", "2026-01-02"),
        ("crm/2", "+14158672214", "crm/3", "2026-01-03"),
    ]


def test_why_shows_score_and_weights_of_probabilistic_link(resolved_workspace):
    [step] = run_why(resolved_workspace, "crm/9", "crm/8")["chain"]
    assert step["class"] == "guessed"
    assert step["probability"] > 0.8
    assert step["weights"]["birth"] > 0


@pytest.mark.parametrize(
    ("ref", "other_ref", "reason", "value"),
    [
        ("crm/4", "crm/5", "conflicting_person", "home@lind.org"),
        ("crm/6", "crm/7", "blocked_value", "test@test.com"),
        ("crm/11", "crm/13", "probabilistic_bridge", None),
        ("alma@fernhill.org", "crm/8", "below_threshold", None),
        ("crm/6", "crm/8", "nothing_in_common", None),
    ],
)
def test_why_gives_reason_and_remedy_for_non_match(resolved_workspace, ref, other_ref, reason, value):
    explanation = run_why(resolved_workspace, ref, other_ref)
    assert not explanation["is_same"]
    assert {row["reason"] for row in explanation["obstacles"]} == {reason}
    assert value in [row["value"] for row in explanation["obstacles"]]
    assert "idr merge" in explanation["obstacles"][0]["remedy"]


def test_why_scores_unrelated_records(resolved_workspace):
    score = run_why(resolved_workspace, "crm/1", "crm/8")["score"]
    assert score["probability"] < 0.01
    assert score["weights"]["given"] < 0


def test_why_and_show_report_decisions(tmp_path):
    workspace = create_workspace(tmp_path)
    before = workspace.read_keyring()
    for command in ("split crm/1 crm/3", "merge crm/4 crm/5", "retract crm/9"):
        workspace.run_cli(*command.split())
    assert [row["is_pending"] for row in run_why(workspace, "crm/1", "crm/3")["decisions"]] == [True]
    workspace.run_pipeline()

    [obstacle] = run_why(workspace, "crm/3", "crm/1")["obstacles"]
    assert (obstacle["reason"], obstacle["value"]) == ("kept_apart", "+14158672214")
    assert "idr undo 1" in obstacle["remedy"]
    assert [(step["class"], step["decision"]) for step in run_why(workspace, "crm/4", "crm/5")["chain"]] == [
        ("decided", 2)
    ]
    assert [row["reason"] for row in run_why(workspace, "crm/8", "crm/9")["obstacles"]] == ["retracted"]
    merged, split = run_show(workspace, "crm/5"), run_show(workspace, "crm/3")
    assert merged["former_ids"] == [before["crm/5"]]
    assert [row["change"] for row in merged["history"]] == ["created", "created", "merged"]
    assert [(row["change"], row["other_profile_id"]) for row in split["history"]] == [
        ("split", before["crm/1"])
    ]
    assert [(row["record_id"], row["other_profile_id"]) for row in split["kept_apart"]] == [
        ("3", before["crm/1"])
    ]


def test_review_lists_pairs_and_records_decisions(tmp_path, monkeypatch):
    workspace = create_workspace(tmp_path)
    [pair] = json.loads(workspace.run_cli("review", "--json").stdout)["pairs"]
    assert [row["field"] for row in pair["fields"] if row["differs"]] == ["email"]
    assert "probabilistic_bridge" in workspace.run_cli("review", input="y\n").stdout
    assert workspace.read_table("decisions").is_empty()

    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True)
    workspace.run_cli("review", input="y\n")
    assert workspace.run_cli("review").stdout == "0 pairs to review.\n"
    workspace.run_pipeline()
    assert ["crm/10", "crm/11", "crm/12", "crm/13"] in workspace.read_profiles()


def test_why_excludes_refused_links_from_chain(tmp_path):
    rows = """\
id,first_name,last_name,email,phone,date_of_birth,address,postcode,updated_at
1,,Zylstra,oz@work.org,(415) 867-2214,1984-03-08,418 Alder St,97205,2026-01-01
2,Maya,Zylstra,maya@brook.net,(415) 867-2214,1984-03-09,418 Alder St,97205,2026-01-02
3,Maya,Zylstra,maya@brook.net,(415) 867-2214,,,,2026-01-03
"""
    workspace = ProjectDirectory(tmp_path, {"crm.csv": rows})
    workspace.run_pipeline()
    assert "uncorroborated" in workspace.read_table("refusals")["reason"]
    assert [step["class"] for step in run_why(workspace, "crm/1", "crm/2")["chain"]] == ["guessed"]
    assert [step["class"] for step in run_why(workspace, "crm/1", "crm/3")["chain"]] == [
        "guessed",
        "observed",
    ]
