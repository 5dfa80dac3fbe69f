"""What the tests' HTTP servers have in common."""

import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    """It listens on a free port, and answers inside a `with` block."""

    request_queue_size = 512

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __enter__(self):
        # `shutdown` waits for the end of this interval.
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class ScriptedServer(LoopbackServer):
    def __init__(self, handler, answer):
        super().__init__(handler)
        self.replies = deque()
        # Used when no reply is queued: from the request's body to a reply.
        self.answer = answer
        self.requests = []


class ApiHandler(BaseHTTPRequestHandler):
    """It keeps connections open, and answers a GET as it does a POST."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.do_POST()
