"""A small project with one data subject to erase, and a search of its whole store for leaks."""

import json
import re
import sqlite3
from contextlib import closing

import polars as pl

from idr_platform.store.journal.received import CollectorRepository, Message, ReceivedRepository
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,first_name,last_name,email,phone,marketing,updated\n"
COLUMNS = {name: name for name in ("first_name", "last_name", "email", "phone")} | {"time": "updated"}
SOURCES = {
    "crm": {
        "path": "crm",
        "kind": "user",
        "key": "id",
        "columns": COLUMNS,
        "consent": {"email": "marketing"},
    },
    "web": {"path": "web", "format": "segment"},
}
EDDA = "c-edda1,Edda,Thorsby,edda@thorsby.org,(415) 867-2214,yes,2026-01-01\n"
FINN = "c-2,Finn,Garrow,finn@garrow.org,(415) 867-2214,yes,2026-01-02\n"
SECRETS = ("edda", "thorsby")


def format_event(id_, day, cookie, **traits):
    event = {"type": "identify", "messageId": id_, "anonymousId": cookie, "traits": traits}
    return json.dumps(event | {"timestamp": f"2026-01-{day:02}T10:00:00Z"}) + "\n"


# Edda and Finn share a landline and a tablet. Edda's own ids contain her name, for `find_leaks`.
EVENTS = (
    format_event("m-edda1", 3, "tablet", email="edda@thorsby.org")
    + format_event("m-edda2", 4, "tablet")
    + format_event("m-3", 5, "tablet", email="finn@garrow.org")
    + format_event("m-4", 6, "tablet")
    + format_event("m-edda3", 7, "k-edda", email="edda@thorsby.org")
    + format_event("m-edda4", 8, "k-edda")
)
FINN_PROFILES = [["crm/c-2", "web/m-3", "web/m-4"]]


def create_shop_project(path, rows=EDDA + FINN, **settings):
    shop = ProjectDirectory(
        path, {"crm/a.csv": HEADER + rows, "web/a.jsonl": EVENTS}, {"sources": SOURCES, **settings}
    )
    shop.run_pipeline()
    return shop


def receive_payloads(shop, source, payloads):
    """Add JSON `payloads` to the journal, as the server does."""
    directory = shop.project.directory
    if source == "collector":
        with CollectorRepository.open(directory) as collector:
            collector.enable_collector("US")
    with ReceivedRepository.open(directory) as received:
        received.add_messages(
            source, [Message(str(index), text.strip()) for index, text in enumerate(payloads)]
        )


def find_leaks(shop, secrets=SECRETS):
    """Return the store files that contain any of `secrets`, in their raw bytes or once decoded."""
    leaks = []
    for path in sorted((shop.path / ".idr").rglob("*")):
        if not path.is_file():
            continue
        text = path.read_bytes().decode("latin-1")
        if path.suffix == ".parquet":
            text += str(pl.read_parquet(path).rows())
        elif path.suffix == ".sqlite":
            with closing(sqlite3.connect(path)) as connection:
                text += "".join(connection.iterdump())
        # A hexadecimal id may contain "edda" by chance.
        text = re.sub(r"[0-9a-f]{7,}", "", text.lower())
        leaks += [f"{path.name}: {secret}" for secret in secrets if secret in text]
    return leaks
