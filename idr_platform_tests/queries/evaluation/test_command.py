import json

import polars as pl
import pytest

from idr_platform_tests.projects import ProjectDirectory

CRM = """id,first_name,last_name,email,legacy
001,Ana,Ruiz,ana@mail.org,A
002,Ana,Ruiz,ana@mail.org,A
003,Ana,Ruiz,ana@mail.org,B
004,Bo,Chen,family@mail.org,C
005,Zoë,=Chen(),family@mail.org,C
006,Kofi,Mensah,kofi@mail.org,0
007,Ingrid,Olsen,ingrid@mail.org,0
"""
SHOP = "email,legacy\nkofi@mail.org,D\n"
CRM_COLUMNS = {"first_name": "first_name", "last_name": "last_name", "email": "email"}
SOURCES = {
    "crm": {"path": "crm.csv", "key": "id", "columns": CRM_COLUMNS},
    "shop": {"path": "shop.csv", "columns": {"email": "email"}},
}
LABELS = [("001", "a"), ("002", "a"), ("003", "b"), ("004", "c"), ("005", "c"), ("006", "d"), ("007", "d")]


def format_labels(template, header):
    return "\n".join([header, *(template.format(*row) for row in LABELS)]) + "\n"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = ProjectDirectory(
        tmp_path_factory.mktemp("p"), {"crm.csv": CRM, "shop.csv": SHOP}, {"sources": SOURCES}
    )
    project.run_pipeline()
    return project


def evaluate_labels(project, text, *, name="truth.csv", encoding="utf-8", code=0):
    (project.path / name).write_text(text, encoding=encoding)
    result = project.run_cli("evaluate", str(project.path / name), "--json", code=code)
    return result.output if code else json.loads(result.stdout)


def test_evaluate_scores_labelled_records_and_lists_errors(project):
    report = evaluate_labels(project, format_labels("{},{}", "record_id,entity_id") + "999,z\n")

    assert (report["records"], report["labelled"], report["unknown"]) == (8, 7, 1)
    assert report["pairs"] == {"right": 1, "false": 2, "missed": 2}
    assert report["pairwise"] == pytest.approx({"precision": 1 / 3, "recall": 1 / 3, "f1": 1 / 3})
    assert report["b_cubed"]["precision"] == pytest.approx(17 / 21)
    assert report["b_cubed"]["recall"] == pytest.approx(5 / 7)
    [merge] = report["false_merges"]
    assert merge["profile_id"] == project.read_keyring()["crm/001"]
    assert [part["examples"] for part in merge["parts"]] == [["crm/001", "crm/002"], ["crm/003"]]
    assert [split["entity_id"] for split in report["splits"]] == ["c", "d"]
    assert {each["cause"]: each["examples"] for each in report["missed"]} == {
        "refused": [["crm/004", "crm/005"]],
        "missed_by_blocking": [["crm/006", "crm/007"]],
    }
    text = project.run_cli("evaluate", str(project.path / "truth.csv")).stdout
    assert "0.3333" in text and "idr why crm/006 crm/007" in text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (format_labels("CRM.csv;{};{}", "Source;Record ID;Cluster ID"), {"encoding": "utf-8-sig"}),
        (format_labels(" {} \t{}", "Labels, March\n\nrecord_id\tentity_id"), {"encoding": "utf-16"}),
        (format_labels("crm/{},{}", "record_id,entity_id") + "crm/001,a\n,\n", {}),
        (format_labels("{},{}", "record_id,entity_id").replace("00", ""), {}),
        (format_labels('{{"record_id": "{}", "entity_id": "{}"}}', ""), {"name": "truth.jsonl"}),
    ],
)
def test_evaluate_report_is_independent_of_truth_file_format(project, text, options):
    assert evaluate_labels(project, text, **options) == evaluate_labels(
        project, format_labels("{},{}", "record_id,entity_id")
    )


def test_evaluate_ignores_blank_labels(project):
    report = evaluate_labels(project, "record_id,entity_id\n001,a\n002,a\n003,\n004,NULL\n005,NULL\n")

    assert (report["labelled"], report["pairs"]) == (2, {"right": 1, "false": 0, "missed": 0})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must have the columns"),
        ("a,b\n1,2\n", "must have the columns"),
        ("record_id,entity_id\n", "No row has both"),
        ("record_id,entity_id\nx,1\n", "None of its records"),
        ("record_id,entity_id\n001,a\n001,b\n", "assign different labels to the same record"),
    ],
)
def test_evaluate_rejects_invalid_truth_file(project, text, message):
    assert message in evaluate_labels(project, text, code=1)


def test_evaluate_requires_source_for_ambiguous_record_id(tmp_path):
    project = ProjectDirectory(tmp_path, {"crm.csv": CRM}, {"sources": dict.fromkeys("ab", SOURCES["crm"])})
    project.run_pipeline("matching.enabled=false")

    assert "matches several records" in evaluate_labels(project, "record_id,entity_id\n001,a\n", code=1)
    report = evaluate_labels(project, "source,record_id,entity_id\na,001,x\nb,001,x\nb,007,x\n")
    assert [(each["cause"], each["pairs"]) for each in report["missed"]] == [("matching_off", 2)]


def test_evaluate_against_reads_unmapped_column_of_keyless_source(project):
    report = json.loads(project.run_cli("evaluate", "--against", "Legacy", "--json").stdout)

    # The id 0 is a placeholder, so its two rows are unlabelled.
    assert (report["labelled"], report["pairs"]) == (6, {"right": 1, "false": 2, "missed": 1})
    assert report["used_as"] == []
    assert "(as email)" in project.run_cli("evaluate", "--against", "email").stdout
    assert project.run_cli("evaluate", "--against", "crm/legacy").stdout.startswith("5 of 8 records")
    assert "`nope`" in project.run_cli("evaluate", "--against", "nope", code=1).output


def test_evaluate_sample_writes_pairs_and_scores_labels(project, tmp_path):
    path = tmp_path / "pairs.csv"
    project.run_cli("evaluate", "--sample", str(path))
    pairs = pl.read_csv(path, infer_schema=False)

    assert dict(pairs["kind"].value_counts().rows()) == {"merge": 4, "near_miss": 1}
    assert "'=Chen()" in path.read_text(encoding="utf-8") and path.stat().st_mode & 0o077 == 0
    assert "No pair is labelled" in project.run_cli("evaluate", "--sample", str(path), code=1).output

    is_wrong = pl.col("other_record") == "crm/003"
    answer = pl.when(is_wrong).then(pl.lit("No")).when(pl.col("kind") == "merge").then(pl.lit("y"))
    pairs.with_columns(same=answer).write_csv(path, separator=";")
    report = json.loads(project.run_cli("evaluate", str(path), "--json").stdout)

    assert (report["labelled"], report["unlabelled"], report["merges"]["precision"]) == (4, 1, 0.5)
    assert report["merges"]["interval"] == pytest.approx([0.15, 0.85], abs=1e-3)
    assert report["merges"]["wrong"] == [["crm/001", "crm/003"], ["crm/002", "crm/003"]]
    assert "0.150 to 0.850" in project.run_cli("evaluate", "--sample", str(path)).stdout

    pairs.with_columns(same=pl.lit("perhaps")).write_csv(path)
    assert "write yes or no" in project.run_cli("evaluate", str(path), code=1).output
