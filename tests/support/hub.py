"""A Hub on this machine for the real client to talk to, with the faults that the real Hub can't be made to show."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_API = re.compile(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?/?")
_FILE = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


class Hub:
    def __init__(self, client_home):
        self.commits = {}  # (repo, revision): (commit, files)
        self.gated = set()
        self.sent = []  # (file name, first byte, byte count)
        self.allowance = None  # bytes of files that it sends before every connection breaks
        self.status = None  # the answer to every request
        self.busy_once = None  # a test of (file name, byte count): the first request that passes it gets a 503
        self.gives_sizes = True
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


class Padded:
    """A huge file that is a header and then zeros, without the memory for them."""

    def __init__(self, header, size):
        self.header, self.size = header, size

    def __len__(self):
        return self.size

    def __getitem__(self, span):
        first, end, _ = span.indices(self.size)
        return self.header[first:end].ljust(max(0, end - first), b"\0")


def _etag(name, data):
    data = data.header if isinstance(data, Padded) else data
    return (hashlib.sha256 if name.endswith((".safetensors", ".gguf")) else hashlib.sha1)(data).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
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
        if api:
            sizes = {name: len(data) if hub.gives_sizes else None for name, data in files.items()}
            tree = [{"type": "file", "path": name, "size": size, "oid": commit} for name, size in sizes.items()]
            return self._reply(200, body=json.dumps(tree if api[2] == "tree" else {"id": repo, "sha": commit}).encode())
        if repo in hub.gated:
            return self._reply(401, {"X-Error-Code": "GatedRepo"})
        if file[3] not in files:
            return self._reply(404, {"X-Error-Code": "EntryNotFound"})
        return self._send_file(hub, file[3], files[file[3]], commit)

    def _send_file(self, hub, name, data, commit):
        if self.command == "HEAD":
            return self._reply(200, {"X-Repo-Commit": commit, "ETag": f'"{_etag(name, data)}"'}, data)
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
