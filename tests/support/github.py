"""A stateful fake of GitHub on loopback, over a real git repository."""

import base64
import hashlib
import hmac
import itertools
import json
import logging
import re
import socket
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import flask
import requests
from werkzeug.serving import make_server

REPO, SECRET, TOKEN = "example/project", "the-webhook-secret", "the-github-token"


_FAULTS = {
    "5xx": ({"message": "Bad gateway"}, 502),
    "401": ({"message": "Bad credentials"}, 401),
    "limit": ({"message": "rate limit"}, 403, {"Retry-After": "1"}),
    "nonsense": ({}, 201),
}


class FakeGitHub:
    def __init__(self, history):
        self.history, self.private, self.hook = history, False, None
        self.permissions = {"maintainer": "write", "owner": "admin", "triager": "read"}
        self.issues, self.pulls, self.comments, self.checks, self.gists = {}, {}, {}, {}, {}
        self.edits, self.reactions, self.deliveries, self.calls = [], [], [], []
        self.faults = []  # (method, path pattern, one of _FAULTS or "drop"), each used once
        self.has_moved = False  # then a write under the repository's name is sent on to its number
        self._ids, self._seconds, self._lock = itertools.count(1000), itertools.count(), threading.Lock()
        self._start = datetime.now(UTC).replace(microsecond=0)
        app = flask.Flask(__name__)
        app.add_url_rule("/<path:path>", view_func=self._serve, methods=["GET", "POST", "PATCH"])
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()

    def now(self):
        """Each event gets a second of its own."""
        return (self._start + timedelta(seconds=next(self._seconds))).strftime("%Y-%m-%dT%H:%M:%SZ")

    @property
    def repository(self):
        return {
            "full_name": REPO,
            "private": self.private,
            "clone_url": self.history.path.as_uri(),
            "default_branch": "main",
        }

    # What people do.

    def open_issue(self, body, title="It got slower", user="reporter", number=None):
        number = number or next(self._ids)
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body,
            "user": {"login": user, "type": "User"},
            "updated_at": self.now(),
        }
        return number

    def open_pull(self, head, body="", user="maintainer", fork=False, base="main", number=None, **more):
        number = self.open_issue(body, "Change something", user, number)
        self.issues[number]["pull_request"] = {"url": "…"}
        source = {"full_name": "stranger/project" if fork else REPO, "pushed_at": self.now()}
        sides = {
            "head": {"sha": head, "repo": source},
            "base": {"ref": base, "sha": self.history.git("rev-parse", base)},
        }
        self.pulls[number] = {
            **self.issues[number],
            "state": "open",
            "merged": False,
            "labels": [],
            "commits": 1,
            **sides,
            **more,
        }
        self.history.git("update-ref", f"refs/pull/{number}/head", head)
        return number

    def _add_comment(self, number, body, user):
        now, identity = self.now(), next(self._ids)
        author = {"login": user, "type": "Bot" if user.endswith("[bot]") else "User"}
        self.issues[number]["updated_at"] = now
        where = f"{self.url}/repos/{REPO}/issues/{number}"
        self.comments[identity] = {
            "id": identity,
            "issue_url": where,
            "body": body,
            "user": author,
            "created_at": now,
            "updated_at": now,
        }
        return self.comments[identity]

    def comment(self, number, body, user="maintainer", deliver=True):
        comment = self._add_comment(number, body, user)
        return self._event(
            "issue_comment", {"action": "created", "issue": self.issues[number], "comment": comment}, user, deliver
        )

    def label(self, number, name="perf-bench", user="maintainer", deliver=True):
        pull = self.pulls[number]
        pull.update(labels=[*pull["labels"], {"name": name}], updated_at=self.now())
        return self._event(
            "pull_request", {"action": "labeled", "label": {"name": name}, "pull_request": pull}, user, deliver
        )

    def unlabel(self, number, name):
        pull = self.pulls[number]
        pull.update(labels=[label for label in pull["labels"] if label["name"] != name], updated_at=self.now())
        payload = {"action": "unlabeled", "label": {"name": name}, "pull_request": pull}
        return self._event("pull_request", payload, "maintainer", True)

    def push(self, number, head, user="maintainer", deliver=True):
        pull = self.pulls[number]
        pull["head"]["sha"] = head
        pull["updated_at"] = pull["head"]["repo"]["pushed_at"] = self.now()
        self.history.git("update-ref", f"refs/pull/{number}/head", head)
        return self._event("pull_request", {"action": "synchronize", "pull_request": pull}, user, deliver)

    def rerun(self, check, user):
        """For a fork's commit, GitHub lists no pull request."""
        payload = {"action": "rerequested", "check_run": {**check, "pull_requests": []}}
        return self._event("check_run", payload, user, False)

    def make_private(self, deliver=True):
        self.private = True
        return self._event("repository", {"action": "privatized"}, "owner", deliver)

    def _event(self, name, payload, user, deliver):
        event = name, json.dumps({**payload, "repository": self.repository, "sender": {"login": user}}).encode()
        if deliver:
            self.deliver(event)
        return event

    def deliver(self, event, secret=SECRET):
        signature = "sha256=" + hmac.new(secret.encode(), event[1], hashlib.sha256).hexdigest()
        headers = {"X-GitHub-Event": event[0], "X-Hub-Signature-256": signature, "Content-Type": "application/json"}
        try:
            status = requests.post(self.hook, data=event[1], headers=headers, timeout=10).status_code
        except requests.RequestException:
            status = 0
        record = {
            "id": next(self._ids),
            "guid": hashlib.sha256(event[1]).hexdigest(),
            "status_code": status,
            "event": event[0],
        }
        self.deliveries.append(({**record, "delivered_at": datetime.now(UTC).isoformat()}, event))
        return status

    def replies(self, number):
        comments = list(self.comments.values())
        return [
            c["body"]
            for c in comments
            if c["user"]["login"] == "perfbot[bot]" and c["issue_url"].endswith(f"/{number}")
        ]

    # The API.

    def _serve(self, path):
        request = flask.request
        if self.has_moved and request.method != "GET" and path.startswith("repos/"):
            target = f"{self.url}/repositories/1{path.removeprefix(f'repos/{REPO}')}"
            return {"message": "Moved Permanently"}, 307, {"Location": target}
        if path.startswith("gists") and "Authorization" in request.headers:
            return {"message": "Resource not accessible by integration"}, 403
        path = "/" + path.removeprefix(f"repos/{REPO}").removeprefix("repositories/1").lstrip("/")
        self.calls.append((request.method, path))
        is_open = path.startswith(("/gists", "/app-manifests", "/users"))
        if not is_open and not re.fullmatch(rf"token {TOKEN}|Bearer ey.+", request.headers.get("Authorization", "")):
            return {"message": "Bad credentials"}, 401
        with self._lock:
            fault = next((f for f in self.faults if f[0] == request.method and re.search(f[1], path)), None)
            if fault:
                self.faults.remove(fault)
        if fault and fault[2] != "drop":
            return _FAULTS[fault[2]]
        try:
            answer = self._route(request.method, path, request.get_json(silent=True), request.args)
        except (KeyError, StopIteration, subprocess.CalledProcessError):
            return {"message": "Not Found"}, 404
        if fault:
            request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        return flask.jsonify(answer), 201 if request.method == "POST" else 200

    def _route(self, method, path, body, query):
        def paged(items):
            size, page = int(query.get("per_page", 30)), int(query.get("page", 1))
            return items[(page - 1) * size : page * size]

        match method, *path.strip("/").split("/"):
            case "GET", "":
                return self.repository
            case "GET", "collaborators", user, "permission":
                return {"permission": self.permissions.get(user, "none")}
            case "GET", "issues", "comments":
                return paged([c for c in list(self.comments.values()) if c["updated_at"] >= query["since"]])
            case "GET", "issues":
                return paged(list(self.issues.values())[::-1])
            case "POST", "issues":
                return self.issues[self.open_issue(body["body"], body["title"], "perfbot[bot]")]
            case "PATCH", "issues", number:
                self.issues[int(number)].update(body)
                return self.issues[int(number)]
            case "GET", "users", name:
                return {"login": name, "type": "Organization" if name == REPO.partition("/")[0] else "User"}
            case "GET", "issues", number:
                return self.issues[int(number)]
            case "GET", "issues", number, "comments":
                return paged([c for c in list(self.comments.values()) if c["issue_url"].endswith(f"/{number}")])
            case "POST", "issues", number, "comments":
                assert len(body["body"].encode()) < 60_000
                self.edits.append(body["body"])
                return self._add_comment(int(number), body["body"], "perfbot[bot]")
            case "PATCH", "issues", "comments", identity:
                self.comments[int(identity)].update(body=body["body"], updated_at=self.now())
                self.edits.append(body["body"])
                return self.comments[int(identity)]
            case "POST", "issues", "comments", identity, "reactions":
                self.reactions.append((int(identity), body["content"]))
                return body
            case "GET", "pulls", number:
                return self.pulls[int(number)]
            case "GET", "contents", *parts:
                text = self.history.git("show", f"{query.get('ref', 'HEAD')}:{'/'.join(parts)}")
                return {"content": base64.b64encode(text.encode()).decode()}
            case "POST", "check-runs":
                identity = next(self._ids)
                return self.checks.setdefault(identity, {**body, "id": identity})
            case "PATCH", "check-runs", identity:
                self.checks[int(identity)].update(body)
                return self.checks[int(identity)]
            case "GET", "commits", sha, "check-runs":
                return {"check_runs": [check for check in self.checks.values() if check["head_sha"] == sha]}
            case "GET", "gists", identity:
                return self.gists[identity]
            case "GET", "installation":
                return {
                    "id": 1,
                    "permissions": dict.fromkeys(
                        ["metadata", "contents", "issues", "pull_requests", "checks"], "write"
                    ),
                }
            case "POST", "app", "installations", _, "access_tokens":
                return {"token": TOKEN}
            case "GET", "app", "hook", "deliveries":
                return [record for record, _ in reversed(self.deliveries)]
            case "POST", "app", "hook", "deliveries", identity, "attempts":
                self.deliver(next(event for record, event in self.deliveries if record["id"] == int(identity)))
                return {}
            case "POST", "app-manifests", "the-code", "conversions":
                return {"id": 7, "pem": private_key(), "webhook_secret": SECRET, "html_url": f"{self.url}/apps/perfbot"}
        raise KeyError(path)


def private_key():
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    ).decode()
