"""A Hub on this machine for the real client to talk to, with the faults that the real Hub can't be made to show."""

import hashlib
import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from huggingface_hub import constants

_API = re.compile(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?/?")
_FILE = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
_LARGE = (".safetensors", ".gguf")


class Hub:
    def __init__(self, client_home):
        self.commits = {}  # (repo, revision): (commit, files)
        self.gated = set()
        self.sent = []  # (file name, first byte, byte count)
        self.allowance = None  # bytes of files that it sends before every connection breaks
        self.status = None  # the answer to every request
        self.busy_once = None  # a test of (file name, byte count): the first request that passes it gets a 503
        self.gives_sizes = True
        self.intercept = None  # from (method, path) to a reply of its own as (status, headers, body), or to None
        self.etag = None  # what a mirror gives in place of every file's hash
        self.page_size = 1000
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self._server.server_port}",
            "HF_HOME": str(client_home),
            "HF_HUB_CACHE": str(client_home / "hub"),
            "HF_HUB_OFFLINE": "0",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def publish(self, repo, folder=None, **extra):
        """Make a commit from a folder's files and `extra` ones, and return its id."""
        paths = [path for path in folder.rglob("*") if path.is_file()] if folder else []
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths} | extra
        commit = hashlib.sha1(repr([(name, _etag(name, data)) for name, data in sorted(files.items())]).encode())
        self.commits[repo, "main"] = self.commits[repo, commit.hexdigest()] = (commit.hexdigest(), files)
        return commit.hexdigest()

    def bytes_sent(self, name=None):
        return sum(count for sent, _, count in self.sent if name in (None, sent))


def use_in_process(hub, monkeypatch, home):
    """Point this process's client at the stand-in. Sleeps are skipped, and their lengths go into the returned list."""
    endpoint = hub.env["HF_ENDPOINT"]
    settings = {
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": hub.env["HF_HUB_CACHE"],
        "HF_HUB_OFFLINE": False,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("SPECDEC_HOME", str(home))
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    return waits


class Padded:
    """A huge file that is a header and then ones, without the memory for them."""

    def __init__(self, header, size):
        self.header, self.size = header, size

    def __len__(self):
        return self.size

    def __getitem__(self, span):
        first, end, _ = span.indices(self.size)
        return self.header[first:end].ljust(max(0, end - first), b"\1")


def _etag(name, data):
    data = data.header if isinstance(data, Padded) else data
    if name.endswith(_LARGE):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def _entry(name, data, size):
    entry = {"type": "file", "path": name, "size": size, "oid": _etag(name, data)}
    if name.endswith(_LARGE):
        entry |= {"oid": "0" * 40, "lfs": {"oid": entry["oid"], "size": size, "pointerSize": 130}}
    return entry


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        if hub.intercept and (reply := hub.intercept(self.command, path)):
            return self._reply(*reply)
        if path == "/api/models" and not hub.status:
            wanted = parse_qs(urlsplit(self.path).query)["search"][0].lower().split()
            repos = sorted({repo for repo, _ in hub.commits if all(word in repo.lower() for word in wanted)})
            return self._reply(200, body=json.dumps([{"id": repo} for repo in repos]).encode())
        api, file = _API.fullmatch(path), _FILE.fullmatch(path)
        if hub.status or not (api or file):
            return self._reply(hub.status or 404)
        repo, revision = (api[1], api[3] or "main") if api else (file[1], file[2])
        if (repo, "main") not in hub.commits:
            return self._reply(404, {"X-Error-Code": "RepoNotFound"})
        if (repo, revision) not in hub.commits:
            return self._reply(404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = hub.commits[repo, revision]
        if api and api[2] == "tree":
            return self._send_tree(hub, path, files)
        if api:
            return self._reply(200, body=json.dumps({"id": repo, "sha": commit}).encode())
        if repo in hub.gated:
            return self._reply(401, {"X-Error-Code": "GatedRepo"})
        if file[3] not in files:
            return self._reply(404, {"X-Error-Code": "EntryNotFound"})
        return self._send_file(hub, file[3], files[file[3]], commit)

    def _send_tree(self, hub, path, files):
        first = int(parse_qs(urlsplit(self.path).query).get("cursor", [0])[0])
        end = first + hub.page_size
        page = [
            _entry(name, data, len(data) if hub.gives_sizes else None) for name, data in [*files.items()][first:end]
        ]
        link = {"Link": f'<{hub.env["HF_ENDPOINT"]}{path}?cursor={end}>; rel="next"'} if end < len(files) else {}
        return self._reply(200, link, json.dumps(page).encode())

    def _send_file(self, hub, name, data, commit):
        if self.command == "HEAD":
            return self._reply(200, {"X-Repo-Commit": commit, "ETag": f'"{hub.etag or _etag(name, data)}"'}, data)
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        first = int(asked[1]) if asked else 0
        body = data[first : int(asked[2]) + 1 if asked and asked[2] else None]
        if hub.busy_once and hub.busy_once(name, len(body)):
            hub.busy_once = None
            return self._reply(503)
        count = len(body) if hub.allowance is None else min(len(body), hub.allowance)
        if hub.allowance is not None:
            hub.allowance -= count
        hub.sent.append((name, first, count))
        headers = {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{len(data)}"} if asked else {}
        return self._reply(206 if asked else 200, headers, body, count)

    def _reply(self, status, headers=None, body=b"", count=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            with suppress(ConnectionError):
                self.wfile.write(body[:count])
