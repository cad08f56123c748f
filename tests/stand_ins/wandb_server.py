"""A W&B server on loopback, for W&B's real client. It answers the queries that the client is seen to send.

It keeps what it is sent, and knows nothing of W&B's own checks or pages.
"""

import gzip
import json
import re
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import quote, unquote

ENTITY = "me"
API_KEY = "k" * 40


@dataclass
class Run:
    # The latest value of each variable of UpsertBucket.
    fields: dict = field(default_factory=dict)
    # By file and line number, what was streamed.
    lines: dict = field(default_factory=lambda: defaultdict(dict))
    exit_codes: list = field(default_factory=list)

    @property
    def config(self):
        return {key: entry["value"] for key, entry in json.loads(self.fields["config"]).items()}

    @property
    def history(self):
        return [json.loads(line) for _, line in sorted(self.lines["wandb-history.jsonl"].items())]


class RefusedError(Exception):
    pass


class Server(ThreadingHTTPServer):
    """Holds the runs, files and views that it was sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = {}
        self.files = {}
        self.views = []
        self.committed = []
        # The operations that it answers with an error, and the requests that it did not expect.
        self.refused = set()
        self.unknown = []

    @property
    def environment(self):
        """Variables that send the client here. As its proxy too, the server sees what would go elsewhere."""
        return {
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": API_KEY,
            "WANDB_ERROR_REPORTING": "false",
            # The system monitor would query a cloud metadata address.
            **{f"WANDB_X_DISABLE_{part}": "true" for part in ("STATS", "META", "MACHINE_INFO")},
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self.url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        }

    def answer(self, query, variables):
        name = re.search(r"(?:query|mutation) (\w+)", query)[1]
        if name in self.refused:
            raise RefusedError("permission denied")
        try:
            return OPERATIONS[name](self, variables)
        except KeyError:  # Without an answer, the client would try again for minutes.
            self.unknown.append((" ".join(query.split()), variables))
            raise RefusedError("unknown operation") from None

    def stream(self, run_id, sent):
        run = self.runs[run_id]
        for name, chunk in (sent.get("files") or {}).items():
            run.lines[name].update(enumerate(chunk["content"], chunk["offset"]))
        if sent.get("complete"):
            run.exit_codes.append(sent["exitcode"])

    def upload_url(self, *parts):
        return f"{self.url}/upload/{quote('/'.join(parts))}"


def viewer(server, given):
    person = {"id": "1", "entity": ENTITY, "username": ENTITY, "name": ENTITY, "email": "me@example.com"}
    return {"viewer": person | {"flags": "{}", "teams": {"edges": []}}}


def project_of(run):
    return {"id": "1", "name": run.fields["project"], "entity": {"id": "1", "name": ENTITY}}


def upsert_bucket(server, given):
    name = given.get("name") or given["id"]
    is_new = name not in server.runs
    run = server.runs.setdefault(name, Run())
    run.fields |= {key: value for key, value in given.items() if value is not None}
    bucket = {"id": name, "name": name, "displayName": run.fields.get("displayName")}
    bucket |= {"project": project_of(run), "historyLineCount": len(run.history)}
    return {"upsertBucket": {"bucket": bucket, "inserted": is_new}}


def resume_status(server, given):
    if (run := server.runs.get(given["name"])) is None:
        return {"model": None}
    bucket = {
        "id": given["name"],
        "name": given["name"],
        "config": run.fields["config"],
        "wandbConfig": json.dumps({"t": run.config["_wandb"]["t"]}),
        "summaryMetrics": run.lines["wandb-summary.json"].get(0, "{}"),
        "historyLineCount": len(run.history),
        "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
        "logLineCount": 0,
        "eventsLineCount": 0,
        "eventsTail": "[]",
    }
    return {"model": project_of(run) | {"bucket": bucket}}


def create_run_files(server, given):
    files = [{"name": name, "uploadUrl": server.upload_url(given["run"], name)} for name in given["files"]]
    return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}


def create_artifact(server, given):
    name = given["input"]["artifactCollectionName"]
    return {"createArtifact": {"artifact": {"id": name, "state": "PENDING", "artifactSequence": {}}}}


def create_manifest(server, given):
    file = {"id": "1", "uploadUrl": server.upload_url("manifests", given["artifactID"]), "uploadHeaders": []}
    return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": file}}}


def create_artifact_files(server, given):
    nodes = [
        {"uploadUrl": server.upload_url(file["artifactID"], file["name"]), "uploadHeaders": []}
        | {"artifact": {"id": file["artifactID"]}}
        for file in given["input"]["artifactFiles"]
    ]
    return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}


def commit_artifact(server, given):
    server.committed.append(given["artifactID"])
    return {"commitArtifact": {"artifact": {"id": given["artifactID"], "digest": ""}}}


def upsert_view(server, given):
    server.views.append(given)
    return {"upsertView": {"view": {"id": "1", "name": given["name"]}, "inserted": True}}


OPERATIONS = {
    "Viewer": viewer,
    "GetViewer": viewer,
    "UpsertBucket": upsert_bucket,
    "RunResumeStatus": resume_status,
    "CreateRunFiles": create_run_files,
    "CreateArtifact": create_artifact,
    "CreateArtifactManifest": create_manifest,
    "CreateArtifactFiles": create_artifact_files,
    "CommitArtifact": commit_artifact,
    "UpsertView2": upsert_view,
    "ServerFeaturesQuery": lambda *_: {"serverInfo": {"features": []}},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self._body())
        if self.path == "/graphql":
            try:
                self._reply(200, {"data": self.server.answer(sent["query"], sent.get("variables"))})
            except RefusedError as error:
                self._reply(403, {"errors": [{"message": str(error)}]})
        elif match := re.fullmatch(r"/files/.+/(.+)/file_stream", self.path):
            self.server.stream(match[1], sent)
            self._reply(200, {})
        else:
            self.do_GET()

    def do_PUT(self):
        self.server.files[unquote(self.path).removeprefix("/upload/")] = self._body()
        self._reply(200, {})

    def do_GET(self):
        self.server.unknown.append(self.requestline)
        self._reply(404, {})

    def do_CONNECT(self):
        self.do_GET()

    def log_message(self, *_):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        return gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body

    def _reply(self, status, values):
        body = json.dumps(values).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving():
    with Server() as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
