"""Random sequences of commands, checked against a model of the people in the source files."""

import json
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import networkx as nx
import polars as pl
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from idr_platform.pipeline.gate.evaluation import HeldError
from idr_platform_tests.privacy.shop_dataset import find_leaks
from idr_platform_tests.projects import ProjectDirectory

# A person is identified by their surname, which also occurs in their email address.
GIVEN_NAME_BY_PERSON = {
    "thorsby": "Runa",
    "garrow": "Finn",
    "quist": "Noa",
    "okafor": "Uche",
    "vossberg": "Piet",
    "lindqvist": "Maja",
    "moriyama": "Sho",
    "wojcik": "Iwona",
}
PEOPLE = list(GIVEN_NAME_BY_PERSON)
MAX_RECORDS_PER_PERSON = 3
SETTINGS = {
    "sources": {
        "crm": {
            "path": "crm",
            "kind": "user",
            "key": "id",
            "columns": {name: name for name in ("first_name", "last_name", "email", "time")},
            "consent": {"email": "marketing"},
        }
    },
    "matching": {"enabled": False},
    "audiences": {"news": {"purpose": "email"}},
}


@dataclass(frozen=True)
class Decision:
    number: int
    kind: str
    left: str
    right: str


def get_email(person):
    return f"{person}@fernhill.org"


def get_person(record_key):
    return PEOPLE[int(record_key.removeprefix("crm/").split("-")[0])]


class ProjectMachine(RuleBasedStateMachine):
    """Drive one project through its commands, and track what each invariant then requires."""

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.shop = ProjectDirectory(self.directory, {}, SETTINGS)
        self.file_count = 0
        self.record_keys = set()
        self.granted, self.withdrawn, self.erased = set(), set(), set()
        self.decisions = []
        self.decisions_in_backup = None
        self.people_by_profile_id = {}
        self.is_up_to_date = False
        self.can_roll_back = False

    def teardown(self):
        shutil.rmtree(self.directory)

    def write_rows(self, rows):
        """Write (person index, record index, consent value) rows to a new file, dated after all others."""
        self.file_count += 1
        time = date(2026, 1, 1) + timedelta(days=self.file_count)
        lines = ["id,first_name,last_name,email,marketing,time\n"]
        for person_index, record_index, consent in rows:
            person, record_id = PEOPLE[person_index], f"{person_index}-{record_index}"
            given_name = GIVEN_NAME_BY_PERSON[person]
            lines.append(f"{record_id},{given_name},{person},{get_email(person)},{consent},{time}\n")
            self.record_keys.add(f"crm/{record_id}")
        self.shop.write_files({f"crm/{self.file_count:03}.csv": "".join(lines)})
        self.is_up_to_date = False

    def list_live_records(self):
        return sorted(key for key in self.record_keys if get_person(key) not in self.erased)

    def find_merged_people(self, person):
        """Return `person` and everyone whom the active merge decisions connect to them."""
        graph = nx.Graph()
        graph.add_node(person)
        merges = [decision for decision in self.decisions if decision.kind == "merge"]
        graph.add_edges_from((get_person(merge.left), get_person(merge.right)) for merge in merges)
        return nx.node_connected_component(graph, person)

    def update_snapshot(self):
        if self.is_up_to_date:
            return
        with suppress(HeldError):
            self.shop.run_pipeline()
        self.shop.run_cli("approve")  # Ends a rollback, and publishes a run that it held.
        self.is_up_to_date = True
        self.check_membership()

    def check_membership(self):
        keyring = self.shop.read_keyring()
        assert sorted(keyring) == self.list_live_records()
        for decision in self.decisions:
            assert (keyring[decision.left] == keyring[decision.right]) == (decision.kind == "merge")
        split_people = {
            get_person(key)
            for each in self.decisions
            if each.kind == "split"
            for key in (each.left, each.right)
        }
        for record_key, profile_id in keyring.items():
            person = get_person(record_key)
            members = {get_person(key) for key, other_id in keyring.items() if other_id == profile_id}
            assert members <= self.find_merged_people(person)
            if not self.find_merged_people(person) & split_people:
                assert {keyring[key] for key in keyring if get_person(key) == person} == {profile_id}
            # An id is never reassigned to a profile of unrelated people.
            assert members & self.people_by_profile_id.setdefault(profile_id, members)
            self.people_by_profile_id[profile_id] |= members

    def record_decision(self, kind, left, right):
        self.shop.run_cli(kind, left, right)
        number = self.shop.read_table("decisions")["decision"].max()
        self.decisions.append(Decision(number, kind, left, right))
        self.is_up_to_date = False

    @initialize()
    def load_first_file(self):
        self.write_rows([(person, record, "yes") for person in range(6) for record in range(2)])
        self.granted.update(PEOPLE[:6])
        self.update_snapshot()

    @rule(
        person_index=st.integers(0, len(PEOPLE) - 1), record_index=st.integers(0, MAX_RECORDS_PER_PERSON - 1)
    )
    def load_record(self, person_index, record_index):
        """Load a new record with no consent value, or replay an existing one with its present value."""
        person = PEOPLE[person_index]
        has_grant = record_index < 2 and person in self.granted - self.withdrawn
        self.write_rows([(person_index, record_index, "yes" if has_grant else "")])
        self.update_snapshot()
        self.can_roll_back = True

    @rule(person_index=st.integers(0, 5))
    def load_withdrawal(self, person_index):
        self.write_rows([(person_index, 0, "no")])
        self.withdrawn.add(PEOPLE[person_index])
        self.update_snapshot()

    @precondition(lambda self: len(self.erased) < 4)
    @rule(data=st.data())
    def make_decision(self, data):
        """Split two records of one profile, or merge two people whom no decision names."""
        self.update_snapshot()
        keyring = self.shop.read_keyring()
        decided = {get_person(key) for each in self.decisions for key in (each.left, each.right)}
        undecided = [key for key in self.list_live_records() if get_person(key) not in decided]
        pairs = [(left, right) for left in undecided for right in undecided if left < right]
        kind = data.draw(st.sampled_from(["merge", "split"]))
        pairs = [pair for pair in pairs if (keyring[pair[0]] == keyring[pair[1]]) == (kind == "split")]
        if pairs:
            self.record_decision(kind, *data.draw(st.sampled_from(pairs)))

    @precondition(lambda self: self.decisions)
    @rule(data=st.data())
    def undo_decision(self, data):
        self.update_snapshot()
        decision = data.draw(st.sampled_from(self.decisions))
        self.shop.run_cli("undo", str(decision.number))
        self.decisions.remove(decision)
        self.is_up_to_date = False

    @rule(person=st.sampled_from(PEOPLE))
    def record_opt_out(self, person):
        if person not in self.erased:
            self.shop.run_cli("opt-out", f"email:{get_email(person)}")
            self.withdrawn.add(person)

    @precondition(lambda self: len(self.erased) < 3)
    @rule(data=st.data())
    def erase_person(self, data):
        self.update_snapshot()
        people = self.find_merged_people(get_person(data.draw(st.sampled_from(self.list_live_records()))))
        before = self.shop.read_keyring()
        ref_by_profile_id = {before[key]: key for key in before if get_person(key) in people}
        self.shop.run_cli("erase", *ref_by_profile_id.values())
        self.erased |= people
        self.decisions = [each for each in self.decisions if get_person(each.left) not in people]
        self.is_up_to_date = self.can_roll_back = False
        assert self.shop.read_keyring() == {key: before[key] for key in self.list_live_records()}

    @precondition(lambda self: self.can_roll_back)
    @rule()
    def roll_back_snapshot(self):
        self.shop.run_cli("rollback")
        self.is_up_to_date = self.can_roll_back = False

    @rule()
    def create_backup(self):
        self.update_snapshot()
        (self.directory / "backups").mkdir(exist_ok=True)
        self.shop.run_cli("backup", str(self.directory / "backups/store.zip"))
        self.decisions_in_backup = list(self.decisions)
        self.keyring_in_backup = self.shop.read_keyring()

    @precondition(lambda self: self.decisions_in_backup is not None)
    @rule(is_store_lost=st.booleans())
    def restore_backup(self, is_store_lost):
        if is_store_lost:
            shutil.rmtree(self.directory / ".idr")
        options = [] if is_store_lost else ["--force"]
        self.shop.run_cli("restore", str(self.directory / "backups/store.zip"), *options)
        self.shop.run_cli("approve")  # A restore pauses sync.
        self.decisions = [
            each
            for each in self.decisions_in_backup
            if not {get_person(each.left), get_person(each.right)} & self.erased
        ]
        self.is_up_to_date = self.can_roll_back = False
        assert self.shop.read_keyring() == {
            key: profile_id
            for key, profile_id in self.keyring_in_backup.items()
            if get_person(key) not in self.erased
        }
        # Source files still hold the withdrawals that were read after the backup.
        self.update_snapshot()

    @rule()
    def sync_audience(self):
        self.shop.run_cli("sync")
        path = self.directory / "audiences/news.csv"
        sent = set(pl.read_csv(path)["email"]) if path.exists() else set()
        allowed = self.granted - self.withdrawn - self.erased
        assert sent <= set(map(get_email, allowed))
        if self.is_up_to_date:
            assert {get_email(each) for each in allowed if self.find_merged_people(each) == {each}} <= sent
        assert find_leaks(self.shop, self.erased) == []

    @rule()
    def rebuild_profiles(self):
        self.update_snapshot()
        before = self.shop.read_keyring(), self.shop.read_table("golden_record").rows()
        self.shop.run_pipeline(full=True)
        assert (self.shop.read_keyring(), self.shop.read_table("golden_record").rows()) == before

    @invariant()
    def check_erased_people_are_not_served(self):
        served = json.dumps(self.shop.read_table("golden_record").rows(), default=str).lower()
        assert not [person for person in self.erased if person in served]


def test_invariants_hold_for_any_sequence_of_commands():
    run_state_machine_as_test(
        seed(0)(ProjectMachine),
        settings=settings(
            max_examples=6,
            stateful_step_count=25,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
