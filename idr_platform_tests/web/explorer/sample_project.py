"""A sample project with one false merge, and helpers that read pages and submit forms without a browser."""

import csv
import html
import io
import re

from idr_platform_tests.projects import ProjectDirectory

MARKUP = """<img src=x onerror=alert(1)>"'&amp;"""
COLUMNS = ["first_name", "last_name", "email", "phone", "address", "postcode"]
SETTINGS = {
    "sources": {
        "crm": {
            "path": "crm.csv",
            "key": "id",
            "columns": {name: name for name in COLUMNS},
            "consent": {"email": "newsletter"},
        },
        "orders": {
            "path": "orders.csv",
            "kind": "event",
            "key": "id",
            "columns": {"email": "email", "phone": "phone", "amount": "total", "device_id": "device"},
        },
    },
    "audiences": {"vip": {"sql": "SELECT profile_id FROM revenue WHERE revenue >= 500", "purpose": "email"}},
    "matching": {"enabled": False},
}
# Records 1 and 2: two people with the same name and work phone. Only merged do they qualify for `vip`.
CUSTOMERS = [
    ("1", "Ana", "Silva", "ana@fernhill.org", "415-867-2301", "12 Elm St", "94110", "yes"),
    ("2", "Ana", "Silva", "a.silva@brook.net", "415-867-2301", "80 Oak Ave", "94112", ""),
    ("3", "Rui", "Silva", "ana@fernhill.org", "", "12 Elm St", "94110", ""),
    ("4", "Margaret", "Núñez", "meg@brook.net", "", "", "", "yes"),
    (f"5/{MARKUP}", "Bobby", f"O'Tables {MARKUP}", "bobby@brook.net", "", MARKUP, "", "no"),
]
ORDERS = [
    ("o1", "a.silva@brook.net", "", "300", ""),
    ("o2", "ana@fernhill.org", "", "300", ""),
    ("o3", "bobby@brook.net", "", "20", MARKUP),
]
SAME_ORIGIN = {"Origin": "http://testserver"}


def to_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def create_sample_project(path, *, run=True, **settings):
    files = {
        "crm.csv": to_csv(("id", *COLUMNS, "newsletter"), *CUSTOMERS),
        "orders.csv": to_csv(("id", "email", "phone", "total", "device"), *ORDERS, (MARKUP, "too few")),
    }
    directory = ProjectDirectory(path, files, SETTINGS | settings)
    if run:
        directory.run_pipeline()
    return directory


def get_page_text(response, status=200):
    """Assert the status code, and return the text of the page's `main` element."""
    assert response.status_code == status, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text.partition("<main>")[2])).split())


def submit_form(client, response, path, **entered_fields):
    """Submit the first form whose action starts with `path`, with its hidden fields and `entered_fields`."""
    action, body = re.search(rf'<form[^>]* action="({path}[^"]*)"(.*?)</form>', response.text, re.S).groups()
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', body)
    fields = {name: html.unescape(value) for name, value in hidden}
    return client.post(html.unescape(action), data=fields | entered_fields, headers=SAME_ORIGIN)
