import base64
import hmac
import json
import shutil
from pathlib import Path

import pytest

from idr_platform.store.sql import connect
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import open_client

EXAMPLE = Path(__file__).parents[3] / "data" / "law-firms"
SIGNING_KEY = "072e77e426f92738a72fe23c4d1953b4"


class Agency(ProjectDirectory):
    """The law-firm example with its firms imported, and a server."""

    def __init__(self, path, monkeypatch):
        shutil.copytree(EXAMPLE, path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".idr"))
        self.path, self.config = path, path / "idr.yaml"
        self.edit_config("sources:\n", "matching: {enabled: false}\nsources:\n")
        self.run_registry("import", str(path / "firms.csv"))
        self.client = open_client(self, monkeypatch, CALLRAIL_SIGNING_KEY=f"another {SIGNING_KEY}")

    def edit_config(self, old, new):
        text = self.config.read_text()
        assert old in text
        self.config.write_text(text.replace(old, new, 1))

    def run_registry(self, *arguments, **options):
        return self.run_cli("registry", *arguments, **options)

    def get_entity_id(self, name):
        return next(each["entity_id"] for each in self.read_listing("list") if each["name"].startswith(name))

    def read_listing(self, *command):
        return json.loads(self.run_registry(*command, "--json").stdout)

    def post_call(self, name, company_id, **more):
        body = json.dumps({"resource_id": name, "company_id": company_id} | more).encode()
        signature = base64.b64encode(hmac.digest(SIGNING_KEY.encode(), body, "sha1")).decode()
        return self.client.post("/v1/webhooks/calls", content=body, headers={"Signature": signature})

    def write_mail(self, name, sender, text="Name: Pat Doe"):
        self.write_files({f"mail/{name}.eml": f"Message-ID: <{name}>\nFrom: {sender}\n\n{text}\n"})

    def run_and_get_outcomes(self):
        """Run, and return by record id the first word of its entity's name, or its quarantine reason."""
        self.run_pipeline()
        query = """
            SELECT record_id, split_part(name, ' ', 1) FROM records LEFT JOIN entities USING (entity_id)
            WHERE status = 'current' UNION ALL SELECT record_id, reason FROM quarantine"""
        rows = connect(self.project, only=["records", "entities", "quarantine"]).sql(query).fetchall()
        assert len(dict(rows)) == len(rows)
        return dict(rows)


@pytest.fixture
def agency(tmp_path, monkeypatch):
    return Agency(tmp_path, monkeypatch)
