"""Local mock servers that enforce each destination's API contract and store its members.

They share no code with the adapters. A request that violates the contract is recorded in `violations`.
"""

import base64
import hashlib
import hmac
import json
import re
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

SECRETS = {
    "IDR_WEBHOOK_SECRET": "whsec_" + base64.b64encode(b"a key of thirty-two bytes, or so").decode(),
    "META_ACCESS_TOKEN": "meta-token-5512",
    "GOOGLE_CLIENT_ID": "client-7",
    "GOOGLE_CLIENT_SECRET": "google-secret-8841",
    "GOOGLE_REFRESH_TOKEN": "google-refresh-2290",
    "KLAVIYO_API_KEY": "pk_klaviyo_3307",
}
SHA256_PATTERN = re.compile("[0-9a-f]{64}")


def hash_text(text):
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class RequestHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        url, server = urlsplit(self.path), self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        with server.lock:
            server.requests.append(request)
            fault = server.get_fault(request)
            if fault == "throttle":
                response = server.build_throttle_response()
            elif fault == "error":
                response = 503, {}
            elif isinstance(fault, tuple):
                response = fault
            else:
                try:
                    response = server.build_response(request)
                except (AssertionError, KeyError, TypeError, ValueError) as violation:
                    server.violations.append(repr(violation))
                    response = 400, {}
        if fault == "timeout":
            self.rfile.read()
        if fault in ("timeout", "disconnect"):
            return
        status, document, *headers = (500, {}) if fault == "error after apply" else response
        content = b"" if status == 204 else json.dumps(document).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = handle_request

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    """`get_fault(request)` returns None, a response, "throttle" or "error".

    It may also return "error after apply", "disconnect" or "timeout", which apply the request first.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock, self.requests, self.violations = threading.Lock(), [], []
        self.get_fault = lambda request: None
        self.stored_values, self.invalid_values, self.queue = set(), set(), []
        self.defers_jobs = False  # whether jobs wait for `run_jobs`
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def queue_faults(self, *faults):
        remaining = iter(faults)
        self.get_fault = lambda request: next(remaining, None)

    def build_throttle_response(self):
        return 429, {}, {"Retry-After": 0}

    def enqueue_job(self, job):
        self.queue.append(job)
        if not self.defers_jobs:
            self.run_jobs()

    def run_jobs(self):
        """Run the queued jobs in reverse order, because no vendor guarantees an order."""
        while self.queue:
            self.queue.pop()()

    def list_members(self):
        return self.stored_values


class MockWebhook(MockServer):
    """Stores members both by profile id and by address, as the two kinds of receiver would."""

    def __init__(self):
        super().__init__()
        self.members = {}
        self.settings = {"type": "webhook", "url": f"{self.url}/hook"}

    def build_response(self, request):
        message_id, timestamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
        key = base64.b64decode(SECRETS["IDR_WEBHOOK_SECRET"].removeprefix("whsec_"))
        signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + request.body, "sha256")
        if f"v1,{base64.b64encode(signature).decode()}" not in request.headers["webhook-signature"].split():
            return 401, {}
        assert abs(time.time() - int(timestamp)) < 300 and len(request.body) < 20_000
        assert request.json["type"] in ("audience.added", "audience.removed")
        for member in request.json["data"]["members"]:
            addresses = {member["email"], member["phone"]} - {None}
            if request.json["type"] == "audience.added":
                self.members[member["profile_id"]] = member
                self.stored_values |= addresses
            else:
                self.members.pop(member["profile_id"], None)
                self.stored_values -= addresses
        return 204, None

    @staticmethod
    def encode_member(email, phone):
        return {email, phone} - {None}


class MockMeta(MockServer):
    def __init__(self):
        super().__init__()
        self.settings = {"type": "meta", "audience_id": "2381", "base_url": self.url}

    def build_throttle_response(self):
        usage = json.dumps({"77": [{"type": "custom_audience", "estimated_time_to_regain_access": 0}]})
        return (
            400,
            {"error": {"message": "Too many calls", "code": 80003}},
            {"X-Business-Use-Case-Usage": usage},
        )

    def build_response(self, request):
        body = request.json
        assert request.path == "/v27.0/2381/users" and request.method in ("POST", "DELETE")
        if body["access_token"] != SECRETS["META_ACCESS_TOKEN"]:
            return 400, {"error": {"message": f"Malformed token {body['access_token']}", "code": 190}}
        session, schema, rows = body["session"], body["payload"]["schema"], body["payload"]["data"]
        assert 0 < session["session_id"] < 2**63 and session["batch_seq"] == 1 and session["last_batch_flag"]
        assert set(schema) <= {"EMAIL", "PHONE"} and 0 < len(rows) <= 10_000
        assert all(len(row) == len(schema) and any(row) for row in rows)
        values = {value for row in rows for value in row} - {""}
        assert all(map(SHA256_PATTERN.fullmatch, values)) and hash_text("") not in values
        invalid = values & self.invalid_values
        (self.stored_values.update if request.method == "POST" else self.stored_values.difference_update)(
            values - invalid
        )
        samples = {json.dumps([value]): "invalid" for value in invalid}
        return 200, {
            "num_received": len(rows),
            "num_invalid_entries": len(invalid),
            "invalid_entry_samples": samples,
        }

    @staticmethod
    def encode_member(email, phone):
        return {hash_text(value) for value in (email, phone and phone[1:]) if value}


class MockGoogle(MockServer):
    expects_consent = True

    def __init__(self):
        super().__init__()
        self.tokens, self.statuses, self.job_status = set(), {}, "SUCCESS"
        self.settings = {"type": "google", "account_id": "123-456-7890", "audience_id": "88"}
        self.settings |= {"base_url": self.url, "token_url": f"{self.url}/token"}

    def build_response(self, request):
        if request.path == "/token":
            names = ("client_id", "client_secret", "refresh_token")
            form = {name: SECRETS[f"GOOGLE_{name.upper()}"] for name in names} | {
                "grant_type": "refresh_token"
            }
            if dict(parse_qsl(request.body.decode())) != form:
                return 400, {"error": "invalid_grant"}
            self.tokens.add(token := f"ya29.{len(self.requests)}")
            return 200, {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}
        if request.headers["Authorization"].removeprefix("Bearer ") not in self.tokens:
            return 401, {"error": {"code": 401, "status": "UNAUTHENTICATED"}}
        if (request.method, request.path) == ("GET", "/v1/requestStatus:retrieve"):
            status = {"requestStatus": self.statuses[request.query["requestId"]]}
            if status["requestStatus"] in ("FAILED", "PARTIAL_SUCCESS"):
                status["errorInfo"] = {"errorCounts": [{"reason": "INTERNAL_ERROR", "recordCount": "1"}]}
            return 200, {"requestStatusPerDestination": [status]}
        return self.change_members(request.path == "/v1/audienceMembers:ingest", request)

    def change_members(self, is_ingest, request):
        body = request.json
        assert request.method == "POST" and (is_ingest or request.path == "/v1/audienceMembers:remove")
        if is_ingest:
            assert body.pop("termsOfService") == {"customerMatchTermsOfServiceStatus": "ACCEPTED"}
            granted = dict.fromkeys(["adUserData", "adPersonalization"], "CONSENT_GRANTED")
            assert body.pop("consent", None) == (granted if self.expects_consent else None)
        members = [member["userData"]["userIdentifiers"] for member in body.pop("audienceMembers")]
        account = {"accountType": "GOOGLE_ADS", "accountId": "1234567890"}
        assert body == {
            "destinations": [{"operatingAccount": account, "productDestinationId": "88"}],
            "encoding": "HEX",
        }
        assert 0 < len(members) <= 10_000 and all(0 < len(member) <= 10 for member in members)
        hashes, violations = set(), []
        for index, member in enumerate(members):
            for identifier in member:
                [(kind, value)] = identifier.items()
                assert kind in ("emailAddress", "phoneNumber") and SHA256_PATTERN.fullmatch(value)
                hashes.add(value)
                if value in self.invalid_values:
                    violations.append({"field": f"audience_members[{index}].user_data", "reason": "INVALID"})
        if violations:
            return 400, {
                "error": {"status": "INVALID_ARGUMENT", "details": [{"fieldViolations": violations}]}
            }
        receipt = f"request-{len(self.statuses)}"
        self.statuses[receipt] = "PROCESSING"

        def run_job():
            self.statuses[receipt] = self.job_status
            if self.job_status == "SUCCESS":
                (self.stored_values.update if is_ingest else self.stored_values.difference_update)(hashes)

        self.enqueue_job(run_job)
        return 200, {"requestId": receipt}

    @staticmethod
    def encode_member(email, phone):
        local, _, domain = (email or "").partition("@")
        if domain in ("gmail.com", "googlemail.com"):
            email = f"{local.split('+')[0].replace('.', '')}@{domain}"
        return {hash_text(value) for value in (email, phone) if value}


class MockKlaviyo(MockServer):
    """`stored_values` has profile ids. `invalid_values` fail a request; `failing_values`, one row."""

    def __init__(self):
        super().__init__()
        self.profiles, self.ids, self.jobs, self.failing_values, self.deleted = {}, {}, [], set(), []
        self.settings = {"type": "klaviyo", "list_id": "Xy12Ab", "base_url": self.url}

    def build_response(self, request):
        if request.headers["Authorization"] != f"Klaviyo-API-Key {SECRETS['KLAVIYO_API_KEY']}":
            return 401, {"errors": [{"code": "not_authenticated"}]}
        assert request.headers["revision"] == "2026-07-15"
        assert request.method == "GET" or request.headers["Content-Type"] == "application/vnd.api+json"
        match request.method, request.path.split("/")[1:]:
            case "POST", ["api", "profile-bulk-import-jobs"]:
                return self.start_import(request)
            case "GET", ["api", "profile-bulk-import-jobs", job]:
                errors = self.jobs[int(job)]
                status = {
                    "status": "processing" if errors is None else "complete",
                    "failed_count": len(errors or ()),
                }
                return 200, {"data": {"id": job, "attributes": status}}
            case "GET", ["api", "profile-bulk-import-jobs", job, "import-errors"]:
                return self.build_page(
                    request, [{"attributes": {"original_payload": row}} for row in self.jobs[int(job)]], 2
                )
            case "GET", ["api", "profiles"]:
                _, values = re.fullmatch(
                    r"any\((email|phone_number),(.*)\)", request.query["filter"]
                ).groups()
                assert len(json.loads(values)) <= 100
                ids = [self.ids[value] for value in json.loads(values) if value in self.ids]
                found = [{"type": "profile", "id": id_, "attributes": self.profiles[id_]} for id_ in ids]
                return self.build_page(request, found, min(100, int(request.query.get("page[size]", 20))))
            case "DELETE", ["api", "lists", "Xy12Ab", "relationships", "profiles"]:
                rows = request.json["data"]
                assert 0 < len(rows) <= 1000 and all(row["type"] == "profile" for row in rows)
                assert all(row["id"].startswith("01K") for row in rows)
                self.stored_values -= {row["id"] for row in rows}
                return 204, None
            case "POST", ["api", "data-privacy-deletion-jobs"]:
                assert request.json["data"]["type"] == "data-privacy-deletion-job"
                [address] = request.json["data"]["attributes"]["profile"]["data"]["attributes"].values()
                self.deleted.append(address)
                self.stored_values.discard(self.ids.pop(address, None))
                return 202, {}
        raise AssertionError(f"{request.method} {request.path}")

    def build_page(self, request, rows, size):
        start = int(request.query.get("page[cursor]", 0))
        next_url = (
            f"{self.url}{request.path}?page[cursor]={start + size}" if start + size < len(rows) else None
        )
        return 200, {"data": rows[start : start + size], "links": {"next": next_url}}

    def start_import(self, request):
        data = request.json["data"]
        assert data["type"] == "profile-bulk-import-job" and len(request.body) <= 5_000_000
        assert data["relationships"] == {"lists": {"data": [{"type": "list", "id": "Xy12Ab"}]}}
        rows = [profile["attributes"] for profile in data["attributes"]["profiles"]["data"]]
        assert 0 < len(rows) <= 10_000 and all(len(json.dumps(row)) <= 100_000 for row in rows)
        for index, row in enumerate(rows):
            assert set(row) <= {"email", "phone_number", "first_name", "last_name", "properties"}
            if row.get("email") in self.invalid_values:
                pointer = f"/data/attributes/profiles/data/{index}/attributes/email"
                return 400, {
                    "errors": [{"code": "invalid", "detail": row["email"], "source": {"pointer": pointer}}]
                }
        number = len(self.jobs)
        self.jobs.append(None)

        def run_job():
            self.jobs[number] = [row for row in rows if row.get("email") in self.failing_values]
            self.stored_values |= {
                self.upsert_profile(row) for row in rows if row.get("email") not in self.failing_values
            }

        self.enqueue_job(run_job)
        return 202, {"data": {"type": "profile-bulk-import-job", "id": str(number)}}

    def upsert_profile(self, row):
        address = row.get("email") or row["phone_number"]
        id_ = self.ids.setdefault(address, f"01K{len(self.profiles):06}")
        self.profiles[id_] = self.profiles.get(id_, {"email": None, "phone_number": None}) | row
        return id_

    def list_members(self):
        return {
            self.profiles[id_]["email"] or self.profiles[id_]["phone_number"] for id_ in self.stored_values
        }

    @staticmethod
    def encode_member(email, phone):
        return {email or phone}


MOCK_SERVERS = {"webhook": MockWebhook, "meta": MockMeta, "google": MockGoogle, "klaviyo": MockKlaviyo}
