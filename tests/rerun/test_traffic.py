"""Nothing reaches a model in a replay, by whatever route, and what is no model goes on working."""

import asyncio
import datetime
import json
import logging.handlers
import queue
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer

import aiohttp
import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from websockets.sync.client import connect
from websockets.sync.server import serve

import reflectrace as rt
from tests.support import cloud_clients
from tests.support.cloud_server import CloudServer, Say
from tests.support.model_server import ask


class Echo(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, tls=None):
        self.got = got = []

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError), tls.wrap_socket(self.request, True) if tls else self.request as peer:
                    while data := peer.recv(1000):
                        got.append(data)
                        peer.sendall(data)

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


@pytest.fixture
def tls(tmp_path):
    """A server's context, and that of a client which trusts it."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    years = datetime.datetime(2000, 1, 1), datetime.datetime(2100, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *years).sign(key, hashes.SHA256())
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    ours, theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    theirs.load_cert_chain(path)
    ours.load_verify_locations(path)
    return theirs, ours


def in_a_thread(work):
    def swallowing():
        with suppress(Exception):
            work()

    thread = threading.Thread(target=swallowing)
    thread.start()
    thread.join()


def in_a_pool(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).exception()


def swallowed(work):
    with suppress(Exception):
        work()


PLACES = [swallowed, in_a_thread, in_a_pool]


def is_refused(work, got, place=swallowed, said=None):
    """The recording does not send, so that only the guard can stop the replay."""

    @rt.episode(task="t")
    def solve(sends):
        with rt.generate():
            if sends:
                place(work)

    work()
    solve(False)
    before = len(got)
    with pytest.raises(rt.DivergenceError, match=said), rt.replay("last"):
        solve(True)
    return len(got) == before > 0


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("way", ["sendall", "makefile", "tls"])
def test_an_open_connection(way, place, tls):
    with Echo(tls[0] if way == "tls" else None) as echo:
        plain = socket.create_connection(echo.server_address, 10)
        with tls[1].wrap_socket(plain, server_hostname="localhost") if way == "tls" else plain as connection:

            def work():
                if way == "makefile":
                    with connection.makefile("wb") as file:
                        file.write(b"write")
                else:
                    connection.sendall(b"write")
                connection.recv(100)

            assert is_refused(work, echo.got, place, "wrote to an open connection in generate")


@pytest.mark.parametrize("secure", [False, True])
def test_an_open_asyncio_stream(secure, tls):
    with Echo(tls[0] if secure else None) as echo, asyncio.Runner() as runner:
        options = {"ssl": tls[1], "server_hostname": "localhost"} if secure else {}
        reader, writer = runner.run(asyncio.open_connection(*echo.server_address, **options))

        async def exchange():
            writer.write(b"write")
            await reader.read(100)

        assert is_refused(lambda: runner.get_loop().run_until_complete(exchange()), echo.got)
        writer.close()
        runner.run(asyncio.sleep(0))


@pytest.fixture
def older_thread():
    """Runs work in a thread that was there before the replay."""
    waiting = queue.Queue()

    def serve_queue():
        while work := waiting.get():
            swallowed(work)
            waiting.task_done()

    threading.Thread(target=serve_queue, daemon=True).start()
    yield lambda work: (waiting.put(work), waiting.join())
    waiting.put(None)


@pytest.mark.parametrize("older", [False, True])
def test_an_open_websocket(older, older_thread):
    got = []

    def echo(peer):
        with suppress(Exception):
            for message in peer:
                got.append(message)
                peer.send(message)

    with serve(echo, "127.0.0.1", 0) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        with connect(f"ws://127.0.0.1:{running.socket.getsockname()[1]}", proxy=None) as peer:
            assert is_refused(
                lambda: (peer.send("hi"), peer.recv(10)), got, older_thread if older else swallowed
            )


@pytest.fixture
def grpc_model():
    got, running = [], grpc.server(ThreadPoolExecutor(2))

    def answer(request, context=None):
        got.append(request)
        return request

    handlers = {
        "Ask": grpc.unary_unary_rpc_method_handler(answer),
        "Talk": grpc.stream_stream_rpc_method_handler(lambda requests, context: map(answer, requests)),
    }
    running.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Model", handlers)])
    address = f"127.0.0.1:{running.add_insecure_port('127.0.0.1:0')}"
    running.start()
    yield address, got
    running.stop(None).wait()


@pytest.mark.parametrize("place", PLACES)
def test_grpc_channels(place, grpc_model):
    address, got = grpc_model

    def on_a_new_channel():
        with grpc.insecure_channel(address) as channel:
            channel.unary_unary("/Model/Ask")(b"hi")

    async def on_an_async_channel():
        async with grpc.aio.insecure_channel(address) as channel:
            await channel.unary_unary("/Model/Ask")(b"hi")

    with grpc.insecure_channel(address) as old:
        stub = old.unary_unary("/Model/Ask")
        for work in (on_a_new_channel, lambda: stub(b"hi"), lambda: asyncio.run(on_an_async_channel())):
            assert is_refused(work, got, place, "gRPC call")


def test_an_open_grpc_stream(grpc_model):
    (address, got), requests = grpc_model, queue.Queue()
    with grpc.insecure_channel(address) as channel:
        answers = channel.stream_stream("/Model/Talk")(iter(requests.get, None), timeout=20)
        assert is_refused(lambda: (requests.put(b"hi"), next(answers)), got, said="open gRPC stream")


@pytest.fixture
def unreadable(server):
    """Asks the model through a client that no hook reads, on one connection."""
    connection = HTTPConnection(*server.server_address)

    def send(prompt="hi"):
        body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        return json.load(connection.getresponse())["choices"][0]["message"]["content"]

    yield send
    connection.close()


def test_a_model_request_from_an_older_thread(unreadable, older_thread, server):
    assert is_refused(unreadable, server.requests, older_thread, "outside every step")


@pytest.mark.parametrize("in_a_block", [False, True])
def test_what_asked_an_unreadable_client_is_refused_before_it_runs(in_a_block, unreadable, record, warnings):
    ran = []

    @rt.episode
    def solve():
        with rt.generate() if in_a_block else nullcontext():
            ran.append(1), unreadable()

    with (
        pytest.raises(rt.DivergenceError, match=r"Cannot run .* an HTTP client"),
        rt.replay(record(solve)[1]),
    ):
        solve()
    assert ran == [1]


def test_allowing_the_network_does_not_allow_a_model(unreadable, server, record, warnings):
    solve = rt.episode(lambda: unreadable())
    with pytest.raises(rt.DivergenceError, match="to ask a model"):  # noqa: SIM117
        with rt.replay(record(solve)[1], allow_network=True):
            solve()
    assert server.requests == []


def test_the_result_counts_what_was_compared_served_and_live(unreadable, client, server, record, warnings):
    write = rt.generate(lambda: unreadable(), name="write")
    look = rt.tool(lambda: 1, name="look")
    judge = rt.critique(lambda: in_a_thread(unreadable), name="judge", replay="live")
    solve = rt.episode(lambda: [ask(client, "a"), write(), look(), judge()])
    episode_id = record(solve)[1]
    with rt.replay(episode_id) as run:
        solve()
    assert len(server.requests) == 1
    assert str(run.checked).splitlines() == [
        "Compared 1 request with the recording, and took the results of 2 steps from it.",
        "Not run, and matched by their arguments only: write.",
        "Not compared: 1 recorded request.",
        "Ran live: 1 step (judge); 1 connection that reflectrace cannot read.",
    ]
    with rt.fork(episode_id, at=1, model="other") as fork:
        solve()
    assert (fork.checked.live_connections, fork.checked.live_steps["write"]) == (1, 1)


def test_a_daemon_thread_may_post_anything_but_a_model_request(server, record):
    def post(path):
        with closing(HTTPConnection(*server.server_address)) as connection, suppress(rt.DivergenceError):
            connection.request("POST", path, '{"event": "started"}')
            connection.getresponse().read()

    @rt.episode(task="t")
    def solve(path):
        (thread := threading.Thread(target=post, args=(path,), daemon=True)).start()
        thread.join()

    episode_id = record(solve, "/events")[1]
    with rt.replay(episode_id) as run:
        solve("/events")
    with pytest.raises(rt.DivergenceError), rt.replay(episode_id):
        solve("/v1/chat/completions")
    assert (run.checked.live_connections, len(server.requests)) == (1, 1)


@pytest.fixture
def cloud(tmp_path):
    cloud_clients.isolate(tmp_path)
    with CloudServer() as running:
        yield running


def test_botocore_and_aiohttp_give_headers_back_and_send_nothing_else(cloud):
    client = cloud_clients.bedrock(cloud.url)

    async def over_aiohttp(path):
        body = {"model": cloud_clients.LLAMA, "messages": cloud_clients.CHAT, "stream": False}
        async with aiohttp.ClientSession(cloud.url) as session, session.post(path, json=body) as response:
            await response.read()
            return response.headers["X-Request-Id"]

    @rt.episode(task="t")
    def solve(more=None):
        answer = client.converse(modelId=cloud_clients.NOVA, messages=cloud_clients.CONVERSE)
        ids = [answer["ResponseMetadata"]["RequestId"], asyncio.run(over_aiohttp("/api/chat"))]
        return more() if more else ids

    cloud.will_say(Say(), Say(headers={"X-Request-Id": "second"}))
    ids = solve()
    assert ids[0].startswith("request-")
    with rt.replay("last"):
        assert solve() == [ids[0], "second"]
    for more in (client.list_async_invokes, lambda: asyncio.run(over_aiohttp("/other"))):
        with pytest.raises(rt.DivergenceError, match="sent an HTTP request"), rt.replay("last"):
            solve(more)
    assert len(cloud.requests) == 2


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.got.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()


def test_telemetry_event_loops_and_servers_go_on_working(record):
    provider, spans = TracerProvider(), Echo()
    spans.RequestHandlerClass = Collector
    with spans, Echo() as logs, socket.socket(type=socket.SOCK_DGRAM) as statsd:
        exporter = OTLPSpanExporter(f"http://127.0.0.1:{spans.server_address[1]}/v1/traces")
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        handler = logging.handlers.SocketHandler(*logs.server_address)

        @rt.episode
        async def solve():
            with rt.generate():
                provider.get_tracer("application").start_span("work").end()
                handler.handle(logging.makeLogRecord({"msg": "working"}))
                handler.sock.recv(1)
                statsd.sendto(b"calls:1|c", statsd.getsockname())
                return await asyncio.to_thread(len, "four")

        statsd.bind(("127.0.0.1", 0))
        episode_id = record(lambda: asyncio.run(solve()))[1]
        with rt.replay(episode_id) as run:
            assert asyncio.run(solve()) == 4
        handler.close()
    assert (run.checked.live_connections, len(spans.got)) == (0, 2)
    assert b"working" in logs.got[0]


@pytest.mark.parametrize(
    ("command", "name"),
    [(["missing/ollama", "run"], "ollama"), ("echo hi | missing/llm", "llm"), (["missing/curl"], "curl")],
)
def test_a_program_that_asks_a_model_is_not_started(command, name, record):
    @rt.episode
    def solve():
        subprocess.run("echo curl", shell=True, check=True)
        with suppress(FileNotFoundError):
            subprocess.run(command, shell=isinstance(command, str), check=False)

    episode_id = record(solve)[1]
    with pytest.raises(rt.DivergenceError, match=f"started {name} in"), rt.replay(episode_id):
        solve()
