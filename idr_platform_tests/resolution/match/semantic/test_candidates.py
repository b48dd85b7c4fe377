import os
import subprocess
import sys

import polars as pl
import pytest

from idr_platform.demo.people import write_people
from idr_platform.errors import IdrError
from idr_platform.settings.semantic import Semantic
from idr_platform_tests.projects import ProjectDirectory

SEMANTIC_ENABLED, SEMANTIC_ALONE = "matching.semantic.enabled=true", "matching.semantic.alone=true"
HEADER = "id,first_name,last_name,date_of_birth,address,city\n"
ROWS = [
    "1,Katherine,Oyelaran,1984-03-12,418 Alder St,Portland\n",
    "2,Katharine,Oyelaran,1984-03-12,418 Alder Street,Portland\n",
    "3,Tomas,Berg,1951-11-30,9 Quay Rd,Duluth\n",
    "4,Tomas,Berg,1951-11-30,9 Quay Rd,Duluth\n",
    "5,Mei,Tanaka,1999-07-04,77 Hill Ave,Austin\n",
]
COLUMNS = {name: name for name in HEADER.strip().split(",")[1:]}
SETTINGS = {"sources": {"crm": {"path": "crm", "key": "id", "columns": COLUMNS}}}


@pytest.fixture
def project(tmp_path):
    return ProjectDirectory(tmp_path, {"crm/a.csv": HEADER + "".join(ROWS)}, SETTINGS)


@pytest.fixture
def encoder_module():
    try:
        from idr_platform.resolution.match.semantic import encoder
    except IdrError:
        pytest.skip("needs the extra `semantic`")
    return encoder


def test_missing_extra_error_has_install_command(project, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("idr_platform.resolution.match.semantic.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "faiss", None)

    with pytest.raises(IdrError, match=r"pip install 'idr-platform\[semantic\]'"):
        project.run_pipeline(SEMANTIC_ENABLED)


def test_missing_or_invalid_model_file_raises_error(project, encoder_module):
    with pytest.raises(IdrError, match=r"matching.semantic.folder: .*tokenizer.json does not exist"):
        project.run_pipeline(SEMANTIC_ENABLED, "matching.semantic.folder=model")

    project.write_files({"model/tokenizer.json": "?", "model/onnx/model_quantized.onnx": "?"})
    with pytest.raises(IdrError, match="cannot be loaded"):
        project.run_pipeline(SEMANTIC_ENABLED, "matching.semantic.folder=model")


def test_hub_client_telemetry_is_disabled(encoder_module):
    script = (
        "import idr_platform.resolution.match.semantic.libraries, huggingface_hub.constants as hub;"
        "print(hub.HF_HUB_DISABLE_TELEMETRY)"
    )
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "0"}

    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "True\n"


@pytest.mark.slow
def test_semantic_alone_finds_duplicates_with_local_model(project, encoder_module):
    for name in ("tokenizer.json", Semantic().file):
        (project.path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / "model" / name).symlink_to(
            encoder_module.resolve_model_file(name, Semantic(), project.path)
        )
    settings = (
        SEMANTIC_ENABLED,
        SEMANTIC_ALONE,
        "matching.semantic.folder=model",
        "matching.semantic.model=none/none",
    )

    project.run_pipeline(*settings)
    assert project.read_profiles() == [["crm/1", "crm/2"], ["crm/3", "crm/4"], ["crm/5"]]

    state = (
        project.write_files({"crm/b.csv": HEADER + ROWS[4].replace("5,Mei", "6,May")})
        .run_pipeline(*settings)
        .state
    )
    assert state.mode == "full" and "matching.semantic" in state.reason


@pytest.mark.slow
def test_semantic_candidates_are_independent_of_row_order(tmp_path, encoder_module):
    results = []
    for name in ("forwards", "backwards"):
        paths = write_people(tmp_path / "data", 600)
        tables = {path.name: pl.read_csv(path, infer_schema=False) for path in paths}
        files = {
            key: (rows if name == "forwards" else rows.reverse()).write_csv() for key, rows in tables.items()
        }
        project = ProjectDirectory(tmp_path / name, files)
        project.run_pipeline(SEMANTIC_ENABLED, SEMANTIC_ALONE, "matching.semantic.neighbours=2")
        results.append(project.read_profiles())

    assert results[0] == results[1]
    assert len(results[0]) < 550
