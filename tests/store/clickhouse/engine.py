"""The real ClickHouse engine, in this process, behind as much of its HTTP interface as the driver uses."""

import os
import re
import threading
from base64 import b64decode
from dataclasses import dataclass
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

_NO_SETTINGS = ("query", "query_id", "database", "wait_end_of_query", "client_protocol_version")
# A server's `http_max_field_value_size`, unless it is set.
_MOST_FIELD_BYTES = 128 * 1024


@dataclass
class Asked:
    query: str
    parameters: dict
    rows_read: int
    bytes_read: int


class Engine:
    """Requests run under `readonly = 1`, which refuses any write and any change of a setting."""

    def __init__(self, folder):
        self._folder = folder
        self._owner = chdb.connect(str(folder))
        self.session = self.new_session("readonly = 1")
        # Whatever our clients will send, on a machine that has one set.
        self.password = os.environ.get("CLICKHOUSE_PASSWORD", "")
        self._turn = threading.Lock()
        self.asked = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.engine = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def new_session(self, settings):
        session = chdb.connect(str(self._folder))
        session.query(f"SET {settings}")
        return session

    def url(self, database, options=""):
        return f"clickhouse://viewer@127.0.0.1:{self._server.server_port}/{database}{options}"

    def run(self, statement):
        """With all rights."""
        return self._owner.query(statement, "TabSeparatedRaw").bytes().decode().strip()

    def answer(self, query, options):
        parameters = {key[6:]: value for key, value in options.items() if key.startswith("param_")}
        named = re.search(r"FORMAT (\w+)\s*$", query)
        with self._turn:
            self.session.query(f"USE `{options.get('database', 'default')}`")
            for name, value in options.items():
                if name not in _NO_SETTINGS and not name.startswith("param_"):
                    self.session.query(f"SET {name} = '{value}'")
            result = self.session.query(query, named[1] if named else "TabSeparated", params=parameters)
        self.asked.append(Asked(query, parameters, result.storage_rows_read(), result.storage_bytes_read()))
        return result.bytes()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.session.close()
        self._owner.close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers.get_content_maintype() == "multipart":
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            for part in form.get_payload():
                name = part.get_param("name", header="Content-Disposition")
                options[name] = part.get_payload(decode=True).decode()
        if any(len(value.encode()) > _MOST_FIELD_BYTES for value in options.values()):
            self._reply(500, b"Code: 1000. DB::Exception: HTML Form Exception: Field value too long", "1000")
            return
        _, _, password = b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        if password != self.server.engine.password:
            self._reply(
                403,
                b"Code: 516. DB::Exception: viewer: Authentication failed. (AUTHENTICATION_FAILED)",
                "516",
            )
            return
        try:
            self._reply(200, self.server.engine.answer(options.get("query") or body.decode(), options))
        except RuntimeError as error:
            self._reply(500, str(error).encode(), re.search(r"Code: (\d+)", str(error))[1])

    def _reply(self, status, body, code=None):
        self.send_response(status)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
