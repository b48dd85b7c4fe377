"""A test harness for small projects on disk."""

from collections import Counter

import yaml
from click.testing import CliRunner

from idr_platform.cli.main import main
from idr_platform.operations.run import run_pipeline
from idr_platform.settings import load_project
from idr_platform.store.sql import connect


class ProjectDirectory:
    """A project in `path`. If `settings` is None, `idr init` infers them from `files`."""

    def __init__(self, path, files, settings=None):
        self.path, self.config = path, path / "idr.yaml"
        self.write_files(files)
        if settings is None:
            self.run_cli(
                "init", *(str(path / name) for name in dict.fromkeys(name.split("/")[0] for name in files))
            )
        else:
            self.config.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")

    @property
    def project(self):
        return load_project(self.config)

    def write_files(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text, encoding="utf-8")
        return self

    def run_cli(self, *arguments, code=0, **options):
        result = CliRunner().invoke(
            main, arguments, env={"IDR_CONFIG": str(self.config)}, catch_exceptions=False, **options
        )
        assert result.exit_code == code, result.output
        return result

    def run_pipeline(self, *overrides, **options):
        """Run the pipeline without Dagster, and return the published snapshot."""
        return run_pipeline(load_project(self.config, overrides=overrides), **options)

    def read_table(self, name):
        return connect(self.project, only=[name]).sql(f"FROM {name} ORDER BY ALL").pl()

    def read_keyring(self):
        return {
            f"{source}/{record}": profile for source, record, profile in self.read_table("keyring").rows()
        }

    def read_profiles(self):
        """Return the sorted record keys of each profile."""
        groups = {}
        for record, profile in self.read_keyring().items():
            groups.setdefault(profile, []).append(record)
        return sorted(sorted(records) for profile, records in groups.items() if profile is not None)

    def read_tables_without_ids(self):
        """Return the published tables with each profile id replaced by the profile's first record key."""
        names = {profile: record for record, profile in sorted(self.read_keyring().items(), reverse=True)}
        tables = {}
        for name in (
            "keyring",
            "golden_record",
            "golden_origins",
            "identifiers",
            "links",
            "refusals",
            "profiles",
        ):
            rows = self.read_table(name).to_dicts()
            renamed = (
                row | {"profile_id": row["profile_id"] and names[row["profile_id"]]}
                if "profile_id" in row
                else row
                for row in rows
            )
            tables[name] = Counter(tuple(row.values()) for row in renamed)
        return tables
