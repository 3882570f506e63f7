"""A bare MCP client on a child's stdio. It checks that every line there is JSON-RPC."""

import ast
import contextlib
import itertools
import json
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from queue import Queue

WAIT_SECONDS = 150


class Result(dict):
    """A tool's structured content, with the text and the other blocks beside it."""

    def __init__(self, result):
        super().__init__(result["structuredContent"])
        self.text = result["content"][0]["text"]
        self.images = result["content"][1:]
        self.status = self["status"]
        self.error = self.get("error", "")
        self.notices = "\n".join(self.get("notices", []))
        assert result["isError"] == (self.status not in ("success", "running"))


class Request:
    def __init__(self, shim, number):
        self.id = number
        self.answer = Future()
        self.progress = Queue()
        self._shim = shim

    def response(self):
        return self.answer.result(WAIT_SECONDS)

    def result(self):
        response = self.response()
        assert "result" in response, response
        return Result(response["result"])

    def wait_for_line(self, line):
        while line not in self.progress.get(timeout=WAIT_SECONDS)["message"].split("\n"):
            pass
        return self

    def cancel(self):
        self._shim.send({"method": "notifications/cancelled", "params": {"requestId": self.id}})


class Shim:
    def __init__(self, command, env, cwd, modern=False):
        self.modern = modern
        self.capabilities = {}
        self.unsolicited = Queue()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
        )
        self._ids = itertools.count(1)
        self._requests = {}
        self._writing = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def greet(self):
        if self.modern:
            self.greeting = self.request("server/discover").response()["result"]
            return
        params = {
            "protocolVersion": "2025-11-25",
            "capabilities": self.capabilities,
            "clientInfo": {"name": "bare", "version": "1"},
        }
        response = self.request("initialize", params).response()
        assert "result" in response, response
        self.greeting = response["result"]
        self.send({"method": "notifications/initialized"})

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def write(self, data):
        with self._writing:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def request(self, method, params=None, progress=False):
        request = Request(self, next(self._ids))
        self._requests[request.id] = request
        meta = {"progressToken": request.id} if progress else {}
        if self.modern:
            meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28"
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities
        self.send(
            {"id": request.id, "method": method, "params": (params or {}) | ({"_meta": meta} if meta else {})}
        )
        return request

    def call(self, arguments, progress=False):
        return self.request("tools/call", {"name": "run_python", "arguments": arguments}, progress)

    def begin(self, code, **arguments):
        return self.call({"code": code, **arguments}, progress=True)

    def run(self, code, **arguments):
        return self.call({"code": code, **arguments}).result()

    def ok(self, code, **arguments):
        """What the code printed, which must have succeeded."""
        result = self.run(code, **arguments)
        assert result.status == "success", result.text
        return "\n".join(result["stdout"])

    def value(self, code, **arguments):
        """The final expression, which must be a literal."""
        return ast.literal_eval(self.ok(code, **arguments).rpartition("\n")[2] or "None")

    def fails(self, code, **arguments):
        """The error, with which the code must have ended."""
        result = self.run(code, **arguments)
        assert result.status == "error", result.text
        return result.error

    def stderr(self):
        self._errors.seek(0)
        return self._errors.read().decode()

    def close(self):
        """Leave as an editor does. Returns the exit status."""
        self.process.stdin.close()
        return self.process.wait(WAIT_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        for file in (self.process.stdin, self.process.stdout, self._errors):
            with contextlib.suppress(BrokenPipeError):
                file.close()

    def _read(self):
        for line in self.process.stdout:
            if not line.endswith(b"\n"):  # Killed in the middle of it.
                break
            message = json.loads(line)
            assert message["jsonrpc"] == "2.0"
            if message.get("method") == "notifications/progress":
                if request := self._requests.get(message["params"]["progressToken"]):
                    request.progress.put(message["params"])
            elif "method" not in message and message["id"] in self._requests:
                self._requests.pop(message["id"]).answer.set_result(message)
            else:
                self.unsolicited.put(message)
        for request in list(self._requests.values()):
            request.answer.set_exception(EOFError("the shim exited"))
