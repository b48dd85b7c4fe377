"""End-to-end tests of the explorer in Chromium."""

import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest

from idr_platform.demo.people import write_people
from idr_platform.store.journal.decisions import read_decisions
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import TOKEN, start_server
from idr_platform_tests.web.explorer.sample_project import CUSTOMERS, MARKUP

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)


@contextmanager
def open_signed_in_page(browser, directory):
    """Yield a signed-in page. Fail on a script error, dialog, CSP violation or request to another host."""
    with start_server(directory.path) as (_, url), browser.new_context(base_url=url) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.on(
            "request",
            lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url),
        )
        page.goto("/")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page
        assert not errors


def submit_search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_split_shows_two_profiles_and_pending_removal(browser, directory):
    directory.run_cli("sync")
    with open_signed_in_page(browser, directory) as page:
        submit_search(page, "(415) 867 2301")
        page.get_by_role("link", name="Ana Silva").click()
        expect(page.locator("#synced")).to_contain_text("Confirmed")
        expect(page.locator("#refusals")).to_contain_text("Rui Silva")
        expect(page.locator("#graph .node.other-profile")).to_contain_text("Different people")
        expect(page.locator("#household")).to_contain_text("Rui Silva")

        page.locator("#records li", has_text="crm/2").get_by_role("link", name="Split off").click()
        expect(page.locator("#effect")).to_contain_text("1 profile would become 2")
        assert not read_decisions(directory.project.directory)
        page.get_by_label("Note").fill("Colleagues")
        page.get_by_role("button", name="Split").click()
        expect(page.locator("#profiles")).to_contain_text("Until the run: 1 profile")
        page.get_by_role("button", name="Apply now").click()

        expect(page.locator("#profiles")).to_contain_text("Now: 2 profiles")
        expect(page.locator("#synced li")).to_contain_text(
            re.compile("ana@fernhill.org.*To be removed", re.S)
        )
        page.goto("/destinations")
        expect(page.locator(".ledger li")).to_contain_text(
            re.compile("ana@fernhill.org.*To be removed", re.S)
        )
    assert ["crm/1", "orders/o2"] in directory.read_profiles() and [
        "crm/2",
        "orders/o1",
    ] in directory.read_profiles()
    [decision] = read_decisions(directory.project.directory)
    assert (decision.author, decision.note) == ("admin", "Colleagues")
    assert "1 removed" in directory.run_cli("sync").stdout


def test_pages_escape_markup_and_fit_mobile_viewport(browser, directory):
    record = f"crm/{CUSTOMERS[4][0]}"
    directory.run_cli("merge", record, "crm/4", "--note", MARKUP)
    directory.run_cli("undo", "1")
    paths = [
        f"/profiles/{directory.read_keyring()[record]}",
        f"/search?{urlencode({'q': record})}",
        f"/why?{urlencode({'ref': record, 'other': 'crm/1'})}",
        f"/decide?{urlencode({'kind': 'split', 'ref': record, 'other': 'orders/o3'})}",
        f"/erase?{urlencode({'ref': record})}",
        *("/decisions", "/decisions/1", "/", "/quarantine"),
    ]
    with open_signed_in_page(browser, directory) as page:
        page.set_viewport_size({"width": 360, "height": 700})
        for path in paths:
            assert page.goto(path).ok, path
            assert "<img src=x onerror=alert(1)>" in page.locator("main").inner_text().lower(), path
            assert page.locator("main img").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        submit_search(page, MARKUP)
        expect(page.get_by_role("searchbox")).to_have_value(MARKUP)

        page.goto(paths[0])
        page.locator("#records li", has_text="crm/5").get_by_role("link", name="Retract").click()
        page.get_by_role("button", name="Retract").click()
        expect(page.get_by_role("heading", name="Retract 3")).to_be_visible()
    assert read_decisions(directory.project.directory)[-1].subject.record_keys == (("crm", CUSTOMERS[4][0]),)


def test_decision_form_rejects_cross_origin_post(browser, directory, tmp_path_factory):
    """Post from another port of the same host, where SameSite does not withhold the session cookie."""
    other_site_directory = tmp_path_factory.mktemp("elsewhere")
    handler = partial(SimpleHTTPRequestHandler, directory=other_site_directory)
    with (
        open_signed_in_page(browser, directory) as page,
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as other,
    ):
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        page.goto("/decide?kind=split&ref=crm/1&other=crm/2")
        form_url = page.url
        form_html = page.locator("main form").evaluate("form => (form.action = form.action, form.outerHTML)")
        (other_site_directory / "index.html").write_text(form_html, encoding="utf-8")

        page.goto(f"http://127.0.0.1:{other.server_port}/")
        with page.expect_navigation() as posted:
            page.get_by_role("button", name="Split").click()
        other.shutdown()
        assert posted.value.status == 403 and "idr_session" in posted.value.request.all_headers()["cookie"]
        assert not read_decisions(directory.project.directory)

        page.goto(form_url)
        page.get_by_role("button", name="Split").click()
        expect(page.get_by_role("heading", name="Split 1")).to_be_visible()


def test_review_page_supports_keyboard_shortcuts(browser, tmp_path):
    write_people(tmp_path, 600)
    directory = ProjectDirectory(
        tmp_path, {name: (tmp_path / name).read_text() for name in ("crm.csv", "loyalty.csv", "support.csv")}
    )
    directory.run_pipeline("matching.threshold=0.9999999")
    with open_signed_in_page(browser, directory) as page:
        page.goto("/review")

        def press_key(key):
            record_keys = page.locator("#pair .id").all_inner_texts()
            with page.expect_navigation():
                page.keyboard.press(key)
            return record_keys

        expect(page.locator(".chart")).to_contain_text("Starting odds")
        merged, skipped, split = press_key("y"), press_key("s"), press_key("n")
        press_key("u")
        assert press_key("b") == split
        page.get_by_role("searchbox").press("y")
        assert page.locator("#pair .id").all_inner_texts() == skipped
    first, second, third = read_decisions(directory.project.directory)
    assert (first.kind, list(map("/".join, first.subject.record_keys))) == ("merge", merged)
    assert (second.kind, list(map("/".join, second.subject.record_keys))) == ("split", split)
    assert third.undoes == second.number
