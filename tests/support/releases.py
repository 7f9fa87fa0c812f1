"""A local server that answers as GitHub does for llama.cpp's releases, with archives packed as its workflows do."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer


def tarball(top, files, links=None):
    """One folder, named `top`, with programs and links to libraries."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        folder = tarfile.TarInfo(top)
        folder.type = tarfile.DIRTYPE
        archive.addfile(folder)
        for name, content in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
        for name, target in (links or {}).items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return packed.getvalue()


def flat_zip(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


class ReleaseServer(HTTPServer):
    """`pages` holds each path's bytes. A path in `cut` loses its second half on the way."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.cut, self.asked = {}, set(), []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def publish(self, tag, files, *, latest=False, **changes):
        assets = []
        for name, content in files.items():
            self.pages[f"/files/{name}"] = content
            url, digest = f"{self.address}/download/{name}", f"sha256:{hashlib.sha256(content).hexdigest()}"
            assets.append({"name": name, "size": len(content), "browser_download_url": url, "digest": digest} | changes)
        for path in (f"/tags/{tag}", *["/latest"] * latest):
            self.pages[path] = json.dumps({"tag_name": tag, "assets": assets}).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        page = self.server.pages.get(self.path, b"")
        if self.path.startswith("/download/"):
            self.send_response(302)
            self.send_header("Location", self.path.replace("/download/", "/files/"))
        else:
            self.send_response(200 if self.path in self.server.pages else 404)
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page[: len(page) // 2] if self.path in self.server.cut else page)

    def log_message(self, *arguments):
        pass
