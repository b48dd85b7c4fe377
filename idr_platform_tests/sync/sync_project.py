"""A test project with one customer source, to which files are added one at a time."""

import csv

import yaml

from idr_platform.core.http_client import RetryPolicy
from idr_platform.operations.alerts.sync_reporting import sync_and_report
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,name,email,phone,news,updated"
CRM = {
    "path": "crm",
    "key": "id",
    "columns": {"first_name": "name", "email": "email", "phone": "phone", "time": "updated"},
    "consent": {"news": "news"},
}


class SyncProject(ProjectDirectory):
    """A project with the source `crm` and the audience `news`. Rows are CSV lines that match HEADER."""

    def __init__(self, path, *rows, **settings):
        audiences = {"news": {"purpose": "news"}}
        self.settings = {"sources": {"crm": CRM}, "matching": {"enabled": False}, "audiences": audiences}
        path.mkdir(exist_ok=True)
        super().__init__(path, {}, {})
        self.update_settings(**settings)
        self.file_count = 0
        self.load_rows(*rows)

    def update_settings(self, **settings):
        self.settings |= settings
        self.config.write_text(yaml.safe_dump(self.settings))

    def load_rows(self, *rows):
        """Write `rows` to a new file, and run the pipeline."""
        self.file_count += 1
        return self.overwrite_rows(*rows)

    def overwrite_rows(self, *rows):
        """Replace the latest file with `rows`, and run the pipeline."""
        self.write_files({f"crm/{self.file_count:03}.csv": "\n".join([HEADER, *rows, ""])})
        return self.run_pipeline()

    def run_sync(self, **options):
        retry_policy = RetryPolicy(max_attempts=2, initial_backoff=0)
        return sync_and_report(self.project, retry_policy=retry_policy, **options)

    def read_audience_file(self, name="news"):
        with (self.path / "audiences" / f"{name}.csv").open() as file:
            return list(csv.DictReader(file))

    def sync_addresses(self):
        """Run a sync, and return the emails and phones in the audience file."""
        assert [result.error for result in self.run_sync()] == [None]
        return {row[type_] for row in self.read_audience_file() for type_ in ("email", "phone")} - {""}


def build_customer_rows(count):
    return [f"{index},,person{index}@moss.org,,yes,2026-01-01" for index in range(count)]
