"""A llama-server.exe that has the real llama-server for Linux do its work.

Wine can start a Linux program, but can neither wait for it nor end it. So the .exe sends its arguments here, gets the
server's output and status back, and takes the server with it when it ends.
"""

import json
import re
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

_PROGRAM = """
import json, os, socket, sys

settings = {name: value for name, value in os.environ.items() if name.startswith("LLAMA_")}
with socket.create_connection(("127.0.0.1", %d)) as connection:
    connection.sendall(json.dumps([sys.argv[1:], settings, os.getcwd()]).encode() + b"\\n")
    for message in map(json.loads, connection.makefile("rb")):
        if isinstance(message, int):
            sys.exit(message)
        sys.stdout.buffer.write(message.encode())
        sys.stdout.flush()
"""


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        arguments, settings, folder = json.loads(self.rfile.readline())
        child = subprocess.Popen(
            [self.server.program, *map(self._for_linux, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={name: self._for_linux(value) for name, value in settings.items()},
            cwd=self._for_linux(folder),
        )
        self.server.children.append(child)
        threading.Thread(target=self._pass_on, args=[child], daemon=True).start()
        with suppress(OSError):
            self.rfile.read()  # until the .exe has ended
        child.kill()

    def _for_linux(self, word):
        return str(self.server.wine.linux_path(word)) if re.match(r"[A-Za-z]:[\\/]", word) else word

    def _pass_on(self, child):
        with suppress(OSError), child.stdout:
            for line in child.stdout:
                self._send(line.decode(errors="replace"))
            self._send(child.wait())

    def _send(self, message):
        self.connection.sendall(json.dumps(message).encode() + b"\n")


@contextmanager
def relayed(wine, program, exe):
    """Write `exe`, and serve it for the length of the block. Gives the list of the processes that it has started."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads = True
        server.wine, server.program, server.children = wine, program, []
        wine.make_program(exe, _PROGRAM % server.server_address[1])
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.children
        finally:
            server.shutdown()
            for child in server.children:
                child.kill()
