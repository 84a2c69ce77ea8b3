"""A stand-in for the W&B service on loopback, which answers the requests that the real client makes."""

import gzip
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = "ada"


@dataclass
class StoredRun:
    fields: dict = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    exit_code: int | None = None

    def curve(self, key: str) -> list:
        return [row[key] for row in map(json.loads, self.lines) if key in row]

    @property
    def config(self) -> dict:
        return {key: entry["value"] for key, entry in json.loads(self.fields["config"]).items()}


class MockService(ThreadingHTTPServer):
    """`refusals` maps the start of a path to the HTTP status that it is to get."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refusals: dict[str, int] = {}
        self.paths: list[str] = []
        self.runs: dict[str, StoredRun] = {}
        self.uploads: dict[str, bytes] = {}
        self.deleted: dict[str, int] = {}  # the status with which each such id is refused
        self.views: dict[str, dict] = {}
        self.run_ended = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Killed clients drop their connections."""

    def graphql(self, query: str, given: dict) -> dict:
        operation = re.search(r"(?:query|mutation) (\w+)", query)[1]
        self.paths.append(operation)
        return {"data": getattr(self, f"on_{operation}", lambda given: {})(given)}

    def on_Viewer(self, given):
        return {"viewer": {"id": "1", "entity": ENTITY, "username": ENTITY, "teams": {"edges": []}}}

    def on_GetDefaultEntity(self, given):
        return {"viewer": {"id": "1", "entity": ENTITY}}

    def on_ServerFeaturesQuery(self, given):
        return {"serverInfo": {"features": []}}

    def on_RunResumeStatus(self, given):
        run = self.runs.get(given["name"])
        bucket = run and {
            "id": given["name"],
            "name": given["name"],
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.lines),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "historyTail": json.dumps(run.lines[-1:]),
            "eventsTail": "[]",
            "config": run.fields["config"],
            "wandbConfig": '{"t": {}}',
        }
        return {"model": {"id": "1", "name": given["project"], "bucket": bucket}}

    def on_UpsertBucket(self, given):
        name = given.get("name") or given["id"]
        run = self.runs.setdefault(name, StoredRun())
        run.fields.update({key: value for key, value in given.items() if value is not None})
        entity = {"id": "1", "name": run.fields.get("entity") or ENTITY}
        project = {"id": "1", "name": run.fields["project"], "entity": entity}
        bucket = {"id": name, "name": name, "displayName": run.fields["displayName"], "project": project}
        return {"upsertBucket": {"bucket": bucket}}

    def on_CreateRunFiles(self, given):
        files = [
            {"name": name, "uploadUrl": f"{self.url}/put/{given['run']}/{name}"} for name in given["files"]
        ]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}

    def on_ArtifactType(self, given):
        return {"project": None}

    def on_CreateArtifact(self, given):
        """Claims to have the content already. Tables also arrive as the run's files."""
        return {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED", "artifactSequence": {}}}}

    def on_Runs(self, given):
        runs = {name: run for name, run in self.runs.items() if run.fields["project"] == given["project"]}
        edges = [
            {
                "node": {"id": name, "name": name, "state": "finished", "config": "{}", "sweepName": None}
                | {
                    "summaryMetrics": json.dumps(run.summary),
                    "systemMetrics": "{}",
                    "user": {"username": ENTITY},
                }
            }
            for name, run in runs.items()
            if run.fields["groupName"] in json.loads(given["filters"])["group"]["$in"]
        ]
        page = {"edges": edges, "pageInfo": {"hasNextPage": False, "endCursor": None}}
        return {"project": {"runCount": len(edges), "runs": page} if runs else None}

    def on_View(self, given):
        view = self.views.get(given["viewName"])
        return {"project": {"allViews": {"edges": [{"node": view}] if view else []}}}

    def on_UpsertView2(self, given):
        view = self.views[given["name"]] = {**given, "id": given["name"], "updated": "id" in given}
        return {
            "upsertView": {"view": {"id": view["id"], "name": view["name"]}, "inserted": not view["updated"]}
        }

    def stream(self, run_id: str, sent: dict) -> dict:
        run = self.runs[run_id]
        files = sent.get("files", {})
        if chunk := files.get("wandb-history.jsonl"):
            run.lines[chunk["offset"] : chunk["offset"] + len(chunk["content"])] = chunk["content"]
        if chunk := files.get("wandb-summary.json"):
            run.summary = json.loads(chunk["content"][-1])
        if sent.get("complete"):
            run.exit_code = sent["exitcode"]
            self.run_ended.set()
        return {}


class _Handler(BaseHTTPRequestHandler):
    server: MockService

    def do_POST(self):
        service, path = self.server, self.path
        service.paths.append(path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        status, reply = next((s for start, s in service.refusals.items() if path.startswith(start)), 200), {}
        if status != 200:
            reply = {"errors": [{"message": "refused"}]}
        elif path == "/graphql":
            sent = json.loads(body)
            given = sent.get("variables") or {}
            if "UpsertBucket" in sent["query"] and given.get("name") in service.deleted:
                message = f"run {given['name']} was previously created and deleted; try a new run id"
                status, reply = service.deleted[given["name"]], {"errors": [{"message": message}]}
            else:
                reply = service.graphql(sent["query"], given)
        elif path.endswith("/file_stream"):
            reply = service.stream(path.split("/")[-2], json.loads(body))
        elif path.startswith("/put/"):
            service.uploads[path.removeprefix("/put/")] = body
        else:
            status = 404
        text = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_PUT = do_GET = do_POST

    def log_message(self, *arguments):
        pass
