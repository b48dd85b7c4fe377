import pytest

from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.store.sample_rows import SETTINGS, build_csv


@pytest.fixture
def workspace(tmp_path):
    """Return a project with one published snapshot of 60 records."""
    # If a path were not escaped, this name would be a glob pattern or end an SQL string.
    workspace = ProjectDirectory(tmp_path / "it's [1]", {"crm/0.csv": build_csv(range(60))}, SETTINGS)
    workspace.run_pipeline()
    return workspace
