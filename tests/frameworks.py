"""Each framework's real agent loop behind one small interface, on a scripted model that streams.

A driver keeps a conversation's history as the framework's users would. Importing a framework is
left to its driver, because each takes seconds.
"""

import asyncio
import json
import os

from tests import model_server

os.environ["LANGSMITH_TRACING"] = "false"
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

INSTRUCTIONS = "Be brief."


def tide(harbour: str) -> str:
    """The time of high tide."""
    return f"High tide at {harbour} is 06:40"


class StreamingServer(model_server.ModelServer):
    def __enter__(self):
        super().__enter__()
        self._http.RequestHandlerClass = _StreamingHandler
        return self


class _StreamingHandler(model_server._Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = model_server.Request("/v1/chat/completions", body, None)
        status, reply, _ = self.server.answer(request)
        if self.path.endswith("/responses"):
            reply = _as_response(reply)
        streams = status == 200 and body.get("stream")
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write("".join(_events(reply) if streams else json.dumps(reply)).encode())


def _as_response(reply):
    """A chat completion in the shape of the Responses API."""
    id, message = reply["id"], reply["choices"][0]["message"]
    output = [{"type": "reasoning", "id": f"rs_{id}", "summary": []}]
    if message["content"]:
        text = {"type": "output_text", "text": message["content"], "annotations": []}
        said = {"type": "message", "role": "assistant", "status": "completed", "content": [text]}
        output.append(said | {"id": f"msg_{id}"})
    for call in message.get("tool_calls", ()):
        output.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return {"id": id, "object": "response", "status": "completed", "output": output}


def _events(reply):
    (choice,) = reply["choices"]
    text, calls = choice["message"]["content"] or "", choice["message"].get("tool_calls", ())
    deltas = [{"role": "assistant"}, *({"content": letter} for letter in text)]
    deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)]
    for delta in [*deltas, {}]:
        piece = {"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}
        chunk = reply | {"object": "chat.completion.chunk", "choices": [piece], "usage": None}
        yield f"data: {json.dumps(chunk)}\n\n"
    yield "data: [DONE]\n\n"


class Driver:
    """`say`, `stream` and `say_blocking` each run one turn and return the reply's text."""

    def __init__(self, server, bank, *, stop_at_tool=False, **options):
        self.history = []
        self._arguments = server, bank, stop_at_tool, options
        self.restart()

    def restart(self):
        """A new agent and adapter, as in a new process."""
        self._build(*self._arguments)


class LangChain(Driver):
    def _build(self, server, bank, stop_at_tool, options):
        from langchain.agents import create_agent
        from langchain_core.tools import tool
        from langchain_openai import ChatOpenAI

        from dreamfold.interfaces.adapters.langchain import DreamfoldMiddleware

        self.model = ChatOpenAI(model="scripted", base_url=server.url, api_key="-", max_retries=0)
        self.agent = create_agent(
            self.model,
            [tool(tide, return_direct=stop_at_tool)],
            system_prompt=INSTRUCTIONS,
            middleware=[DreamfoldMiddleware(bank, **options)],
        )

    def _input(self, text):
        return {"messages": [*self.history, {"role": "user", "content": text}]}

    def _keep(self, state):
        from langchain_core.messages import convert_to_openai_messages

        # As plain dicts, the messages get new ids each time that they are sent.
        self.history = convert_to_openai_messages(state["messages"])
        return state["messages"][-1].text

    async def say(self, text):
        return self._keep(await self.agent.ainvoke(self._input(text)))

    def say_blocking(self, text):
        return self._keep(self.agent.invoke(self._input(text)))

    async def stream(self, text):
        chunks = self.agent.astream(self._input(text), stream_mode=["messages", "values"])
        return self._keep([chunk async for mode, chunk in chunks if mode == "values"][-1])


class OpenAIAgents(Driver):
    def _build(self, server, bank, stop_at_tool, options):
        from agents import Agent, OpenAIChatCompletionsModel, function_tool
        from openai import AsyncOpenAI

        from dreamfold.interfaces.adapters.openai_agents import DreamfoldMemory

        self.client = client = AsyncOpenAI(base_url=server.url, api_key="-", max_retries=0)
        self.agent = Agent(
            "helper",
            instructions=INSTRUCTIONS,
            model=OpenAIChatCompletionsModel("scripted", client),
            tools=[function_tool(tide)],
            tool_use_behavior="stop_on_first_tool" if stop_at_tool else "run_llm_again",
        )
        self.memory = DreamfoldMemory(bank, **options)

    def _start(self, how, text):
        from agents import Runner

        items = [*self.history, {"role": "user", "content": text}]
        return getattr(Runner, how)(self.agent, items, **self.memory.run_options())

    def _keep(self, result):
        self.history = result.to_input_list()
        return result.final_output

    async def say(self, text):
        return self._keep(await self._start("run", text))

    def say_blocking(self, text):
        return self._keep(self._start("run_sync", text))

    async def stream(self, text):
        result = self._start("run_streamed", text)
        async for _ in result.stream_events():
            await asyncio.sleep(0)
        return self._keep(result)


class PydanticAI(Driver):
    def _build(self, server, bank, stop_at_tool, options):
        from openai import AsyncOpenAI
        from pydantic_ai import Agent, ToolOutput
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from dreamfold.interfaces.adapters.pydantic_ai import DreamfoldCapability

        client = AsyncOpenAI(base_url=server.url, api_key="-", max_retries=0)
        self.agent = Agent(
            OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client)),
            instructions=INSTRUCTIONS,
            tools=[] if stop_at_tool else [tide],
            output_type=[str, ToolOutput(tide, name="tide")] if stop_at_tool else str,
            capabilities=[DreamfoldCapability(bank, **options)],
        )

    def _options(self):
        return {"message_history": self.history, "conversation_id": "chat"}

    def _keep(self, result, output):
        self.history = result.all_messages()
        return output

    async def say(self, text):
        result = await self.agent.run(text, **self._options())
        return self._keep(result, result.output)

    def say_blocking(self, text):
        result = self.agent.run_sync(text, **self._options())
        return self._keep(result, result.output)

    async def stream(self, text):
        async with self.agent.run_stream(text, **self._options()) as result:
            output = "".join([piece async for piece in result.stream_text(delta=True)])
        return self._keep(result, output)
