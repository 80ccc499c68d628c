"""A webhook's far end."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests import rig


class Hook(ThreadingHTTPServer):
    """Answers with each of `statuses` in turn, and then with `status`. While that is None, it answers nothing."""

    def __init__(self):
        super().__init__((rig.HOST, 0), _Handler)
        self.url = f"http://{rig.HOST}:{self.server_port}"
        self.statuses, self.status, self.tried, self.taken = [], 200, [], []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = hook.statuses.pop(0) if hook.statuses else hook.status
        hook.tried.append((self.path, self.headers["Authorization"]))
        if status is None:
            hook.closing.wait()
            return
        if status == 200:
            hook.taken.append(body)
        self.wfile.write(f"HTTP/1.0 {status} X\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n".encode())
