"""In a real kernel, where DuckDB behaves differently unless ipywidgets is installed."""

import os

from jupyter_client.manager import KernelManager

CELL = """
import sys
sys.modules["ipywidgets"] = None  # as if it were not installed
import reflectrace as rt

write = rt.generate(str)
solve = rt.episode(lambda: write("draft"))
solve()
store = rt.open_store()
with rt.replay("last"):
    replayed = solve()
with rt.fork("last", "1:generate", output="other"):
    forked = solve()
print(replayed, forked, len(store.episodes()))
"""


def test_open_store_replay_and_fork(tmp_path):
    os.environ.update(dict.fromkeys(("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"), str(tmp_path)))
    manager, printed = KernelManager(ip="127.0.0.1"), []
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        reply = client.execute_interactive(CELL, timeout=120, output_hook=printed.append)["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["status"] == "ok", reply.get("evalue")
    stdout = [message["content"]["text"] for message in printed if message["content"].get("name") == "stdout"]
    assert "".join(stdout) == "draft other 3\n"
