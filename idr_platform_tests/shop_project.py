"""A small test project of web visits, input files that cause over-merging, and a mock alert server."""

import base64
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from idr_platform_tests.background_server import BackgroundServer
from idr_platform_tests.projects import ProjectDirectory

SECRET = "whsec_" + base64.b64encode(b"k" * 32).decode()
HEADER = "id,user,email,device\n"
WEB_SOURCE = {
    "path": "web",
    "kind": "event",
    "key": "id",
    "columns": {"user_id": "user", "email": "email", "device_id": "device"},
}
GUARDS_DISABLED = {"guards": {"enabled": False}}


def build_visits_csv(people, batch="v", device=None):
    rows = (f"{batch}{n},u{n},pat{n}@fernhill.org,{device or f'phone-{n}'}\n" for n in people)
    return HEADER + "".join(rows)


def build_shared_device_csv(people=range(60)):
    """Return visits in which all of `people` sign in on the same device."""
    return build_visits_csv(people, "till", device="till-4")


def create_shop(path, people=80, **settings):
    return ProjectDirectory(
        path, {"web/first.csv": build_visits_csv(range(people))}, {"sources": {"web": WEB_SOURCE}, **settings}
    )


def list_run_statuses(shop):
    return shop.read_table("runs")["status"].to_list()


class MockAlertServer(BackgroundServer, ThreadingHTTPServer):
    """Records each successful POST as (path, headers, body), and responds with `status`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts, self.gets, self.status = [], [], 200
        self.url = f"http://127.0.0.1:{self.server_port}"

    @property
    def kinds(self):
        return [json.loads(body).get("type") for _, _, body in self.posts]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.gets.append(self.path)
        self.send_response(self.server.status)
        self.end_headers()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.status == 200:
            self.server.posts.append((self.path, self.headers, body))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass
