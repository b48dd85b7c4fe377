"""Labelled pairs and decisions in training, and the threshold that `idr evaluate` recommends."""

import json

import pytest

from idr_platform.demo.names import MALE_NAMES, SURNAMES
from idr_platform.errors import IdrError
from idr_platform.pipeline.stored_model import read_model
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform_tests.pipeline.partitioned.comparison import run_in_partitions
from idr_platform_tests.projects import ProjectDirectory

PAIR_COUNT = 60
COLUMNS = {name: name for name in ("first_name", "last_name", "city")}


def create_project(path, *, other_city, **matching):
    """Create PAIR_COUNT pairs of records, aN and bN, that have one name. `other_city` has a field for N."""
    rows = ["id,first_name,last_name,city"]
    for index in range(PAIR_COUNT):
        name = f"{MALE_NAMES[index].partition('/')[0]},{SURNAMES[index]}"
        rows += [f"a{index},{name},{SURNAMES[100 + index]}", f"b{index},{name},{other_city(index)}"]
    settings = {
        "sources": {"crm": {"path": "crm.csv", "key": "id", "columns": COLUMNS}},
        "matching": matching,
    }
    return ProjectDirectory(path, {"crm.csv": "\n".join(rows)}, settings)


def get_same_or_other_city(index):
    return SURNAMES[100 + index] if index % 2 else SURNAMES[200 + index]


def format_labels(indices, answer):
    return "record,other_record,same\n" + "".join(
        f"crm/a{index},crm/b{index},{answer}\n" for index in indices
    )


def list_merged_indices(project):
    keyring = project.read_keyring()
    return [index for index in range(PAIR_COUNT) if keyring[f"crm/a{index}"] == keyring[f"crm/b{index}"]]


@pytest.mark.parametrize(
    "run", [ProjectDirectory.run_pipeline, run_in_partitions], ids=["in_memory", "partitioned"]
)
def test_labels_change_similar_unlabelled_pairs_and_an_edit_retrains(tmp_path, run):
    project = create_project(tmp_path, other_city=get_same_or_other_city, labels="labels.csv")
    moved = range(0, 40, 2)

    run(project.write_files({"labels.csv": format_labels(moved, "no")}))

    assert read_model(read_current_snapshot(project.project.directory)).label_count == len(moved)
    assert list_merged_indices(project) == list(range(1, PAIR_COUNT, 2))

    run(project.write_files({"labels.csv": format_labels(moved, "yes")}))

    assert list_merged_indices(project) == list(range(PAIR_COUNT))
    assert "adjusted to 20 labelled pairs" in project.run_cli("model").output


def test_split_decisions_are_labels_when_model_is_retrained(tmp_path):
    project = create_project(tmp_path, other_city=get_same_or_other_city)
    initial = read_model(project.run_pipeline())
    for index in (1, 3):
        project.run_cli("split", f"crm/a{index}", f"crm/b{index}", "--yes")

    assert read_model(project.run_pipeline()) == initial

    retrained = read_model(project.run_pipeline(retrain=True))
    assert retrained.label_count == 2
    assert retrained.prior < initial.prior


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "matching.labels: .*labels.csv is not a file"),
        ("record,other_record\ncrm/a1,crm/b1\n", "missing the column `same`"),
        (format_labels([1], "perhaps"), "Line 2: write yes or no"),
    ],
)
def test_invalid_label_file_is_an_error(tmp_path, text, message):
    project = create_project(tmp_path, other_city=get_same_or_other_city, labels="labels.csv")
    project.write_files({"labels.csv": text} if text else {})

    with pytest.raises(IdrError, match=message):
        project.run_pipeline()


@pytest.mark.parametrize("kind", ["truth", "sample"])
def test_recommended_threshold_gives_requested_precision(tmp_path, kind):
    project = create_project(tmp_path, other_city=get_same_or_other_city, threshold=0.3)
    project.run_pipeline()
    truth = [
        f"a{index},{index}\nb{index},{index if index % 2 else -1 - index}\n" for index in range(PAIR_COUNT)
    ]
    sample = [f"crm/a{index},crm/b{index},{index % 2},merge\n" for index in range(PAIR_COUNT)]
    lines = {
        "truth": ["record_id,entity_id\n", *truth],
        "sample": ["record,other_record,same,kind\n", *sample],
    }
    project.write_files({"labels.csv": "".join(lines[kind])})
    arguments = ("evaluate", str(tmp_path / "labels.csv"), "--precision", "0.99")

    report = json.loads(project.run_cli(*arguments, "--json").stdout)["thresholds"]

    assert {score["threshold"]: score["precision"] for score in report["scores"]}[0.3] == 0.5
    assert f"set `matching.threshold: {report['recommended']}`" in project.run_cli(*arguments).output
    assert read_current_snapshot(project.project.directory).number == 1
    project.run_pipeline(f"matching.threshold={report['recommended']}")
    assert list_merged_indices(project) == list(range(1, PAIR_COUNT, 2))
    assert "Run `idr run` first" in project.run_cli(*arguments, code=1).output
