import json
import random
from dataclasses import replace

import pytest

from idr_platform.core.schemas.decide import Decisions
from idr_platform.decide import proposals
from idr_platform.errors import IdrError
from idr_platform.pipeline import executor
from idr_platform.store.decision_subjects import DecisionKind, MappingSubject, parse_subject
from idr_platform.store.journal import decisions
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,first_name,last_name,email,phone,user_id,updated\n"
COLUMNS = {name: name for name in ("first_name", "last_name", "email", "phone", "user_id")} | {
    "time": "updated"
}
CRM = {"path": "crm", "kind": "user", "key": "id", "columns": COLUMNS}


def create_project(path, rows, **settings):
    shop = ProjectDirectory(path, {"crm/a.csv": HEADER + rows}, {"sources": {"crm": CRM}, **settings})
    shop.run_pipeline()
    return shop


def resolve_groups(shop):
    """Run, assert that a rebuild gives the same keyring, and return each profile's record ids as a string."""
    shop.run_pipeline()
    keyring = shop.read_keyring()
    shop.run_pipeline(full=True)
    assert shop.read_keyring() == keyring
    return ["".join(record.partition("/")[2] for record in records) for records in shop.read_profiles()]


SHARED_MAILBOX_ROWS = "1,,,desk@moss.org,4158672214,,2026-01-01\n2,,,desk@moss.org,4158679931,,2026-01-02\n"


def test_split_assigns_later_records_by_their_evidence(tmp_path):
    shop = create_project(tmp_path, SHARED_MAILBOX_ROWS)
    first = shop.read_keyring()["crm/1"]
    output = shop.run_cli("split", "crm/1", "crm/2", "--note", "two colleagues", "--author", "Ines").stdout
    assert "1 profile would become 2" in output
    later = "3,,,desk@moss.org,4158679931,,2026-01-01\n4,,,desk@moss.org,,,2026-02-02\n"
    shop.write_files({"crm/b.csv": HEADER + later})

    assert resolve_groups(shop) == ["14", "23"]
    decision = Decisions.validate(shop.read_table("decisions")).row(0, named=True)
    assert (decision["kind"], decision["author"], decision["note"]) == ("split", "Ines", "two colleagues")
    assert shop.read_keyring()["crm/1"] == first


def test_split_assigns_shared_login_records_by_similarity(tmp_path):
    rows = """\
1,Ana,Moss,ana@moss.org,,u1,2026-01-01
2,Ben,Moss,ben@moss.org,,u1,2026-01-05
3,,,ben@moss.org,,u1,2026-01-02
4,Ben,Moss,,,u1,2026-01-03
5,,,ana@moss.org,,u1,2026-01-06
"""
    shop = create_project(tmp_path, rows)
    shop.run_cli("split", "crm/1", "crm/2")
    assert resolve_groups(shop) == ["15", "234"]


def test_split_of_identifiers_separates_all_their_records(tmp_path):
    rows = """\
1,,,ana@moss.org,,,2026-01-01
2,,,ben@moss.org,,,2026-01-02
3,,,ana@moss.org,,u1,2026-01-03
4,,,ben@moss.org,,u1,2026-01-04
"""
    shop = create_project(tmp_path, rows)
    shop.run_cli("split", "email: Ana@moss.org", "ben@moss.org")
    assert resolve_groups(shop) == ["13", "24"]
    assert "2 profiles hold" in shop.run_cli("merge", "user_id:u1", "crm/1", code=1).stderr


def test_split_restores_former_profile_id(tmp_path):
    shop = create_project(tmp_path, "1,,,ana@moss.org,,,2026-01-01\n2,,,,4158679931,,2026-01-02\n")
    before = shop.read_keyring()
    shop.write_files({"crm/b.csv": HEADER + "3,,,ana@moss.org,4158679931,,2026-02-01\n"})
    assert resolve_groups(shop) == ["123"]
    effect = shop.run_cli("split", before["crm/2"], before["crm/1"]).output
    assert f"{before['crm/2']}  1 record" in effect and "(new)" not in effect
    assert resolve_groups(shop) == ["13", "2"]
    assert before.items() <= shop.read_keyring().items()


def test_merge_overrides_guards_until_undone(tmp_path):
    rows = """\
1,Ana,Moss,ana@moss.org,,,2026-01-01
2,Ana,Moss,ana@moss.org,,u1,2026-01-02
3,Mira,Holt,mira@holt.org,,u2,2026-01-03
4,Mira,Holt,mira@holt.org,,,2026-01-04
"""
    shop = create_project(tmp_path, rows)
    before = shop.read_keyring()
    shop.run_cli("merge", "crm/1", "crm/3")
    assert resolve_groups(shop) == ["1234"]
    shop.run_cli("undo", "1")
    assert resolve_groups(shop) == ["12", "34"]
    assert shop.read_keyring() == before


def test_merge_preview_reuses_scope_and_equals_fresh_dry_run(tmp_path, monkeypatch):
    rows = """\
1,Ana,Moss,ana@moss.org,,,2026-01-01
2,ANA,MOSS,ana@moss.org,,u1,2026-01-02
3,Mira,Holt,mira@holt.org,,u2,2026-01-03
4,,,mira@holt.org,,,2026-01-04
"""
    project, scopes = create_project(tmp_path, rows).project, []
    execute_dry_run = executor.execute_dry_run
    monkeypatch.setattr(
        executor, "execute_dry_run", lambda plan, scope: scopes.append(scope) or execute_dry_run(plan, scope)
    )
    merge = proposals.propose_merge(project, "crm/1", "crm/3")
    effect = proposals.preview(project, merge)
    assert len(merge.subject.record_keys) > 2 and sum(scope is None for scope in scopes) == 1
    assert effect | {"conflict": []} == proposals.preview(project, replace(merge, dry_run=None))
    assert [(profile["names"], profile["record_count"]) for profile in effect["profiles"]] == [
        (["Ana Moss", "Mira Holt"], 4)
    ]

    proposals.commit(project, proposals.propose_retract(project, "crm/4"), author="Ines")
    assert proposals.preview(project, merge)["profiles"][0]["record_count"] == 3


def test_merge_moves_one_record_across_split(tmp_path):
    shop = create_project(tmp_path, SHARED_MAILBOX_ROWS + "3,,,desk@moss.org,,,2026-02-01\n")
    shop.run_cli("split", "crm/1", "crm/2")
    assert resolve_groups(shop) == ["13", "2"]
    keyring = shop.read_keyring()
    assert "By decision 1" in shop.run_cli("merge", keyring["crm/1"], keyring["crm/2"], code=1).stderr
    shop.run_cli("merge", "crm/3", "crm/2")
    assert resolve_groups(shop) == ["1", "23"]


def test_decision_commands_refuse_contradictions_and_repeats(tmp_path):
    shop = create_project(tmp_path, "".join(f"{n},,,p{n}@moss.org,,,2026-01-0{n}\n" for n in range(1, 5)))
    for command in ("merge crm/1 crm/2", "merge crm/2 crm/3", "split crm/3 crm/4", "block email:x@moss.org"):
        shop.run_cli(*command.split())
    refusals = {
        "split crm/1 crm/3": "By decisions 1, 2, they are one person",
        "merge crm/4 crm/1": "By decision 3, they are different people",
        "merge crm/2 crm/1": "Decision 1 already says so",
        "block X@Moss.org": "Decision 4 already says so",
        "merge crm/1 crm/1": "Both REFs name the same records",
        "split crm/1 crm/9": "No record",
        "block email:nonsense": "not a valid email",
        "block shoe:9": "Types:",
        "retract crm/9": "No record, loaded file or source",
        "undo 9": "no decision 9",
    }
    for command, message in refusals.items():
        assert message in shop.run_cli(*command.split(), code=1).stderr
    shop.run_cli("undo", "2")
    assert "already undone" in shop.run_cli("undo", "2", code=1).stderr
    assert "itself an undo" in shop.run_cli("undo", "5", code=1).stderr
    shop.run_cli("split", "crm/1", "crm/3")
    assert resolve_groups(shop) == ["12", "3", "4"]


def test_commit_validates_proposal_again(tmp_path):
    project = create_project(tmp_path, SHARED_MAILBOX_ROWS).project
    merge = proposals.propose_merge(project, "crm/1", "crm/2")
    proposals.commit(project, proposals.propose_split(project, "crm/1", "crm/2"), author="Ines")
    with pytest.raises(IdrError, match="different people"):
        proposals.commit(project, merge, author="Otto")


UNLINKED_ROWS = "1,,,ana@moss.org,,,2026-01-01\n2,,,,4158679931,,2026-01-02\n"


@pytest.mark.parametrize(
    ("target", "expected"), [("crm/3", ["1", "2"]), ("crm/b.csv", ["1", "2"]), ("crm", [])]
)
def test_retract_removes_links_until_undone(tmp_path, target, expected):
    shop = create_project(tmp_path, UNLINKED_ROWS)
    shop.write_files({"crm/b.csv": HEADER + "3,,,ana@moss.org,4158679931,,2026-02-01\n"}).run_pipeline()
    before = shop.read_keyring()
    shop.run_cli("retract", target)
    assert resolve_groups(shop) == expected
    shop.run_cli("undo", "1")
    assert resolve_groups(shop) == ["123"]
    assert shop.read_keyring() == before


def test_block_separates_existing_profiles(tmp_path):
    shop = create_project(tmp_path, SHARED_MAILBOX_ROWS)
    shop.run_cli("block", "email: Desk@Moss.org")
    assert resolve_groups(shop) == ["1", "2"]
    shop.run_cli("undo", "1")
    assert resolve_groups(shop) == ["12"]


def test_preview_excludes_pending_decisions_and_writes_nothing(tmp_path):
    shop = create_project(
        tmp_path, SHARED_MAILBOX_ROWS + "3,Eli,Ng,eli@ng.org,,,2026-01-03\n4,Eli,Ng,eli@ng.org,,,2026-01-04\n"
    )
    shop.run_cli("split", "crm/1", "crm/2")
    project, files = shop.project, set(tmp_path.rglob("*.parquet"))
    effect = proposals.preview(project, proposals.propose_retract(project, "crm/4"))

    assert (effect["profiles_before"], effect["profiles_after"], effect["records_dropped"]) == (1, 1, 1)
    assert [(row["records"], row["names"]) for row in effect["profiles"]] == [(["crm/3"], ["Eli Ng"])]
    shop.run_cli("retract", "crm/4", "--dry-run")
    assert len(decisions.read_decisions(project.directory)) == 1
    assert set(tmp_path.rglob("*.parquet")) == files


def test_undo_reverses_registry_decision(tmp_path):
    shop = create_project(tmp_path, SHARED_MAILBOX_ROWS)
    with decisions.DecisionRepository.open(shop.project.directory) as repository:
        repository.add_decision(MappingSubject("accounts", ("COM1",), "e1"), "Ines")
    assert "mapping table accounts, key ['COM1']" in shop.run_cli("undo", "1").stdout
    mapping, _ = decisions.read_decisions(shop.project.directory)
    assert mapping.kind == DecisionKind.MAPPING and not mapping.is_active


@pytest.mark.parametrize("seed", range(3))
def test_accepted_decisions_hold_in_random_sequences(tmp_path, seed):
    rng = random.Random(seed)

    def build_row(number):
        name = rng.choice(["Ana,Moss", "Ben,Moss", ",", ","])
        ids = [
            rng.choice([f"p{rng.randrange(4)}@moss.org", ""]),
            rng.choice([f"415867221{rng.randrange(4)}", ""]),
        ]
        login = rng.choice(["u1", "u2", "", ""])
        return f"{number},{name},{','.join(ids)},{login},2026-01-{rng.randrange(10, 29)}\n"

    shop = create_project(tmp_path, "".join(map(build_row, range(12))))
    project = shop.project
    for step in range(9):
        propose = rng.choice([proposals.propose_split, proposals.propose_split, proposals.propose_merge])
        try:
            proposal = propose(project, *(f"crm/{n}" for n in rng.sample(range(12), 2)))
            proposals.commit(project, proposal, author="Ines")
        except IdrError as error:
            assert "ecision" in str(error)
        if step % 3 == 2:
            shop.write_files({f"crm/later{step}.csv": HEADER + build_row(20 + step)}).run_pipeline()
    resolve_groups(shop)
    keyring = shop.read_keyring()
    rows = shop.read_table("decisions").select("kind", "subject").rows()
    assert len(rows) > 4
    for kind, subject in rows:
        left, right = (keyring["/".join(record_key)] for record_key in json.loads(subject)["records"])
        assert (left == right) == (kind == "merge")


@pytest.mark.parametrize(
    ("kind", "stored_json"),
    [
        ("merge", '{"records": [["crm", "1"], ["crm", "2"]]}'),
        ("split", '{"records": [["crm", "1"], ["crm", "2"]], "with": [[["web", "3"]], []]}'),
        ("block", '{"identifier": "email:desk@moss.org"}'),
        ("retract", '{"records": [["crm", "1"]]}'),
        ("retract", '{"source": "crm"}'),
        ("retract", '{"source": "crm", "file": "a.csv"}'),
        ("erase", '{"erasure": "c6c3847d"}'),
        ("entity", '{"entity_id": "e1", "name": "Moss", "fields": {"city": "Leeds"}}'),
        ("mapping", '{"table": "accounts", "key": ["COM1"], "entity_id": null}'),
        ("redirect", '{"entity_id": "e1", "to": "e2"}'),
        ("assign", '{"records": [["mail", "1"]], "entity_id": "e1", "sender": null}'),
        ("deny_sender", '{"sender": "moss.org"}'),
    ],
)
def test_subject_round_trips_stored_json(kind, stored_json):
    subject = parse_subject(DecisionKind(kind), json.loads(stored_json))
    assert (subject.kind, json.dumps(subject.to_json())) == (kind, stored_json)
