"""A scripted model on loopback that speaks OpenAI's protocol, so tests run the real litellm.

    with ModelServer({"memories": []}, Say(status=500)) as server:
        async with dreamfold.open(folder, config={"llm": server.llm()}) as store:
            ...

A script's step is a `Say`, a string (the reply's text), a dict (sent as JSON text), or a function
from the `Request` to one of those. Each chat takes the next step, and the last one repeats.
"""

import asyncio
import json
import re
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DIMENSIONS = 32


class Gate:
    """Holds a reply back: `await gate.reached()`, stage the race, then `gate.open()`."""

    def __init__(self):
        self.arrived = threading.Event()
        self.opened = threading.Event()

    async def reached(self, timeout=120):
        async with asyncio.timeout(timeout):
            while not self.arrived.is_set():
                await asyncio.sleep(0.005)

    def open(self):
        self.opened.set()


@dataclass
class Say:
    """One reply. `calls` holds (tool, arguments) pairs; with an error `status`, `text` is why."""

    text: str | dict | None = None
    calls: list = field(default_factory=list)
    finish_reason: str | None = None
    status: int = 200
    delay: float = 0
    gate: Gate | None = None
    # Tokens in and out, or None to report no usage.
    usage: tuple[int, int] | None = (100, 20)
    retry_after: int | None = None


@dataclass
class Request:
    path: str
    body: dict
    key: str | None

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        """Everything that the model was shown."""
        return "\n".join(str(message.get("content") or "") for message in self.messages)

    @property
    def schema(self):
        """The name of the struct that was asked for, if any."""
        return self.body.get("response_format", {}).get("json_schema", {}).get("name")


class ModelServer:
    def __init__(self, *steps):
        self.requests = []
        # The HTTP status of embedding and reranking requests.
        self.status = 200
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.script(*steps)

    def script(self, *steps):
        """Replace what is left of the script."""
        with self._lock:
            self._steps = list(steps) or [Say("no reply was scripted", status=500)]

    @property
    def chats(self):
        return [request for request in self.requests if request.path.endswith("/completions")]

    def llm(self, **settings):
        """An `[llm]` section that points here. It does not retry unless asked to."""
        return {"model": "openai/scripted", "api_base": self.url, "retries": 0} | settings

    def embedder(self, **settings):
        return {"provider": "litellm", "model": "openai/words", "api_base": self.url} | settings

    def reranker(self, **settings):
        return self.embedder(model="hosted_vllm/overlap") | settings

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.daemon_threads = False
        self._http.answer = self._answer
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
        self._thread.join()

    def _answer(self, request):
        self.requests.append(request)
        if request.path.endswith("/completions"):
            return self._chat(request)
        if self.status != 200:
            return _refusal(Say(status=self.status))
        answer = _embeddings if request.path.endswith("/embeddings") else _ranks
        return 200, answer(request.body), {}

    def _chat(self, request):
        with self._lock:
            step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
        step = step(request) if callable(step) else step
        say = step if isinstance(step, Say) else Say(step)
        if say.gate:
            say.gate.arrived.set()
            while not (say.gate.opened.wait(0.01) or self._closing.is_set()):
                pass
        self._closing.wait(say.delay)
        if say.status != 200:
            return _refusal(say)
        return 200, _completion(say, request.body["model"], len(self.requests)), {}


class _Handler(BaseHTTPRequestHandler):
    timeout = 5

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, body, self.headers["Authorization"])
        status, reply, headers = self.server.answer(request)
        headers["Content-Type"] = "application/json"
        data = json.dumps(reply).encode()
        try:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # The client timed out or was cancelled, as the test meant it to.

    def log_message(self, *_):
        pass


def _text(value):
    return json.dumps(value) if isinstance(value, dict) else value


def _refusal(say):
    headers = {"Retry-After": str(say.retry_after)} if say.retry_after else {}
    return say.status, {"error": {"message": say.text or "scripted failure"}}, headers


def _completion(say, model, number):
    message = {"role": "assistant", "content": _text(say.text)}
    if say.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{number}_{place}",
                "type": "function",
                "function": {"name": name, "arguments": _text(arguments)},
            }
            for place, (name, arguments) in enumerate(say.calls)
        ]
    reason = say.finish_reason or ("tool_calls" if say.calls else "stop")
    reply = {
        "id": f"chat_{number}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
    }
    if say.usage:
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        reply["usage"] = dict(zip(names, (*say.usage, sum(say.usage)), strict=True))
    return reply


def _words(text):
    return set(re.findall(r"\w+", text.lower()))


def word_vector(text, dimensions=DIMENSIONS):
    """A hashed bag of words: texts that share words are near each other."""
    vector = [0.0] * dimensions
    for word in _words(text):
        vector[zlib.crc32(word.encode()) % dimensions] += 1
    return vector


def _embeddings(body):
    data = [
        {"object": "embedding", "index": index, "embedding": word_vector(text)}
        for index, text in enumerate(body["input"])
    ]
    usage = {"prompt_tokens": len(data), "total_tokens": len(data)}
    # Last first: only `index` promises an order.
    return {"object": "list", "model": body["model"], "data": data[::-1], "usage": usage}


def _ranks(body):
    results = [
        {"index": index, "relevance_score": float(len(_words(text) & _words(body["query"])))}
        for index, text in enumerate(body["documents"])
    ]
    return {"id": "ranks", "results": sorted(results, key=lambda one: -one["relevance_score"])}
