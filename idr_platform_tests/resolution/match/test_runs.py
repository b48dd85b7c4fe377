"""End-to-end tests of matching: `idr init`, a pipeline run and the published tables."""

import json

import polars as pl

from idr_platform.core.schemas.match import ReviewQueue
from idr_platform.demo.people import write_people
from idr_platform.demo.retailer import write_retailer
from idr_platform_tests.benchmarks.harness.accuracy import score_pairs
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,first_name,last_name,email,address,zip,dob\n"
CRM = f"""{HEADER}1,Jennifer,Castellanos,jc@fernhill.org,418 Alder Street,97205,1984-07-19
2,Jenny,Castelanos,,418 Alder St,97205,1984-07-19
3,Castellanos,Jennifer,,418 ALDER ST.,97205,07/19/1984
4,Marco,Castellanos,,418 Alder Street,97205,1981-02-03
5,Jennifer,Castellanos,jc@fernhill.org,,,
6,Oona,Pellerin,,,,
7,Oona,Pellerin,,,,
"""


def read_generated_dataset(path, files):
    return {file.name: file.read_text(encoding="utf-8") for file in files}, pl.read_csv(
        path / "truth.csv", infer_schema=False
    )


def compute_accuracy(project, truth):
    return score_pairs(project.read_table("keyring"), truth)


def test_probabilistic_links_have_own_class_and_can_be_disabled(tmp_path):
    project = ProjectDirectory(tmp_path, {"crm.csv": CRM})

    project.run_pipeline()

    assert project.read_profiles() == [["crm/1", "crm/2", "crm/3", "crm/5"], ["crm/4"], ["crm/6"], ["crm/7"]]
    assert project.read_table("links").filter(pl.col("class") == "guessed")["probability"].min() >= 0.8
    queue = ReviewQueue.validate(project.read_table("review_queue"))
    assert queue.select("record_id", "other_record_id", "reason").rows() == [("6", "7", "below_threshold")]

    project.run_pipeline("matching.enabled=false")

    assert project.read_profiles() == [["crm/1", "crm/5"], *([f"crm/{row}"] for row in (2, 3, 4, 6, 7))]
    assert project.read_table("review_queue").is_empty()


def test_blocked_value_is_not_match_evidence(tmp_path):
    rows = "id,first_name,last_name,email\n1,Oona,Pellerin,desk@pell.org\n2,Oona,Pellerin,desk@pell.org\n"
    project = ProjectDirectory(tmp_path, {"crm.csv": rows})

    project.run_pipeline("guards.blocked=[email:desk@pell.org]")

    assert project.read_profiles() == [["crm/1"], ["crm/2"]]


def test_constant_columns_create_no_oversized_profile(tmp_path, labelled_rows):
    constant_rows = labelled_rows.head(400).select(
        "first_name", last_name=pl.lit("Lee"), address=pl.lit("1 Main St"), dob=pl.lit("1970-03-04")
    )
    project = ProjectDirectory(
        tmp_path, {"crm.csv": constant_rows.unique(maintain_order=True).with_row_index("id").write_csv()}
    )

    project.run_pipeline()

    assert max(map(len, project.read_profiles())) <= 4


def test_model_command_prints_weights_thresholds_and_rules(tmp_path):
    project = ProjectDirectory(tmp_path, {"crm.csv": CRM})
    project.config.write_text(
        project.config.read_text() + "\nmatching: {threshold: 0.9, weights: {birth: {typo: 2}}}\n"
    )
    project.run_pipeline()

    lines = [" ".join(line.split()) for line in project.run_cli("model").stdout.splitlines()]

    assert lines[0] == "Model 1, trained for snapshot 1 on 7 records that describe someone."
    assert any(line.startswith("link probability 0.9 at least") for line in lines)
    assert any(line.startswith("typo +2.0") and "set in idr.yaml" in line for line in lines)
    assert any(line.startswith("postcode + family_start ") for line in lines)
    assert json.loads(project.run_cli("model", "--json").stdout)["trained_on"] == 7


def test_model_command_estimates_pair_count_of_small_input(tmp_path):
    project = ProjectDirectory(tmp_path, {"crm.csv": CRM})
    project.run_pipeline()

    [line] = [
        line for line in project.run_cli("model").stdout.splitlines() if line.startswith("  one person")
    ]

    assert 4 <= int(line.split()[-1]) <= 7  # six among the Jennifers, and perhaps the Oonas


def test_model_is_retrained_only_after_growth(tmp_path, labelled_rows):
    project = ProjectDirectory(tmp_path, {"crm/1.csv": CRM})
    project.run_pipeline()

    small_update = project.write_files(
        {"crm/2.csv": f"{HEADER}8,Marco,Castelanos,,418 Alder St,97205,1981-02-03\n"}
    ).run_pipeline()
    new_rows = (
        labelled_rows.head(300)
        .with_row_index("id", 9)
        .select("id", "first_name", "last_name", "email", "address", zip="postcode", dob="date_of_birth")
    )
    large_update = project.write_files({"crm/3.csv": new_rows.write_csv()}).run_pipeline()

    assert ["crm/4", "crm/8"] in project.read_profiles()
    assert (small_update.state.mode, small_update.state.matching.model_version) == ("incremental", 1)
    assert (large_update.state.reason, large_update.state.matching.model_version) == (
        "the data has outgrown the matching model",
        2,
    )


def test_incremental_run_equals_full_run(tmp_path, labelled_rows):
    rows = labelled_rows.drop("entity_id").sample(fraction=1, shuffle=True, seed=6).with_row_index("id")
    edited = rows[:60].with_columns(pl.col("last_name").shift(1))
    project = ProjectDirectory(tmp_path, {"crm/1.csv": rows[:2_400].write_csv()})
    project.run_pipeline()
    for name, batch in (("2", rows[2_400:]), ("3", edited)):
        assert (
            project.write_files({f"crm/{name}.csv": batch.write_csv()}).run_pipeline().state.mode
            == "incremental"
        )

    def read_published_tables():
        return project.read_tables_without_ids(), project.read_table("review_queue").drop(
            "profile_id", "other_profile_id"
        ).rows()

    incremental_tables = read_published_tables()
    project.run_pipeline(full=True)

    assert incremental_tables == read_published_tables()


def test_matching_meets_accuracy_floor_on_generated_people(tmp_path):
    files, truth = read_generated_dataset(
        tmp_path / "generated", write_people(tmp_path / "generated", 10_000, seed=11)
    )
    project = ProjectDirectory(tmp_path, files)

    project.run_pipeline()

    precision, _, f1 = compute_accuracy(project, truth)
    assert precision >= 0.985
    assert f1 >= 0.96


def test_matching_meets_accuracy_floor_on_generated_retailer(tmp_path):
    files, truth = read_generated_dataset(
        tmp_path / "generated", write_retailer(tmp_path / "generated", 1_200, seed=3)
    )
    project = ProjectDirectory(tmp_path, files)

    project.run_pipeline()

    precision, recall, _ = compute_accuracy(project, truth)
    assert project.read_table("links").filter(pl.col("class") == "guessed").height > 100
    assert precision >= 0.97
    assert recall >= 0.77


def test_nameless_record_on_family_email_joins_by_id_number(tmp_path):
    rows = """id,first_name,last_name,email,ssn
1,Edgar,Brisco,briscos@larkspur.net,518-20-4477
2,Nora,Brisco,briscos@larkspur.net,603-91-7250
3,,,briscos@larkspur.net,603-91-7250
"""
    project = ProjectDirectory(tmp_path, {"crm.csv": rows})

    project.run_pipeline()

    assert project.read_profiles() == [["crm/1"], ["crm/2", "crm/3"]]
