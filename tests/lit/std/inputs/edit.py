"""Asks the language server about a program that sorts what is no key, and prints its answers."""

import json
import subprocess
from typing import Any

TEXT = """import "std/sort.qn";
kernel bad(inout x: f32x2[N]) { sort(x); }
kernel best(inout x: i32[N]) { sort(x); }
"""

server = subprocess.Popen(["quern", "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def send(method: str, params: Any, **more: str) -> None:
    assert server.stdin
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more})
    server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
    server.stdin.flush()


def receive(key: str) -> Any:
    """The next message that has this key."""
    assert server.stdout
    while True:
        length = int(server.stdout.readline().split(b":")[1])
        server.stdout.readline()
        if key in (message := json.loads(server.stdout.read(length))):
            return message


send("initialize", {"capabilities": {}}, id="initialize")
receive("id")
send("initialized", {})
document = {"uri": "untitled:main.qn", "languageId": "quern", "version": 1, "text": TEXT}
send("textDocument/didOpen", {"textDocument": document})
for diagnostic in receive("params")["params"]["diagnostics"]:
    print("error at line", diagnostic["range"]["start"]["line"])
for request in ["hover", "completion", "definition"]:
    place = {"textDocument": document, "position": {"line": 2, "character": 33}}
    send(f"textDocument/{request}", place, id=request)
    print(json.dumps({"id": request, "result": receive("id")["result"]}))
send("shutdown", None, id="shutdown")
receive("id")
send("exit", None)
server.wait()
