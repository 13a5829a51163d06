"""Middleware for LangChain's `create_agent`, and so for the LangGraph graphs that it builds."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langgraph.runtime import Runtime

from dreamfold.interfaces.adapters.memory import BankSource, Memory, Options, Run, Step, with_block
from dreamfold.observing.parts import Fields

State = AgentState[Any]
Request = ModelRequest[Any]
Response = ModelResponse[Any]

_SPOKEN_BLOCKS = frozenset({"text", "image", "audio", "video", "file"})


class DreamfoldMiddleware(AgentMiddleware[State, Any, Any]):
    """`create_agent(model, tools, middleware=[DreamfoldMiddleware(bank)])`.

    A thread is a session. `bank` may be a function of the `Runtime`. Put this first in the list,
    so that it records a reply as other middleware leaves it.
    """

    def __init__(self, bank: BankSource, **options: Unpack[Options]) -> None:
        super().__init__()
        self._memory = Memory(bank, options)

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        return handler(_recalling(request, self._memory.do(*self._before(request))))

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        return await handler(_recalling(request, await self._memory.ado(*self._before(request))))

    def after_model(self, state: State, runtime: Runtime[Any]) -> None:
        self._memory.do(_run(runtime), self._memory.after_model(_reply(state)))

    async def aafter_model(self, state: State, runtime: Runtime[Any]) -> None:
        await self._memory.ado(_run(runtime), self._memory.after_model(_reply(state)))

    def after_agent(self, state: State, runtime: Runtime[Any]) -> None:
        self._memory.do(_run(runtime), self._memory.after_run(_read(state["messages"])))

    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> None:
        await self._memory.ado(_run(runtime), self._memory.after_run(_read(state["messages"])))

    def _before(self, request: Request) -> tuple[Run, Step]:
        history = request.state["messages"]
        shown = None if request.messages == history else _read(request.messages)
        return _run(request.runtime), self._memory.before_model(_read(history), shown)


def _run(runtime: Runtime[Any]) -> Run:
    return Run(runtime, runtime.execution_info and runtime.execution_info.thread_id)


def _recalling(request: Request, block: str) -> Request:
    if not block:
        return request
    system = request.system_message or SystemMessage("")
    content = system.content
    if isinstance(content, str):
        longer: object = with_block(content, block)
    else:  # Blocks may carry a provider's cache marks, so ours goes after them.
        longer = [*content, {"type": "text", "text": block}]
    return request.override(system_message=system.model_copy(update={"content": longer}))


def _reply(state: State) -> Iterator[Fields]:
    return _read([message for message in state["messages"] if isinstance(message, AIMessage)][-1:])


def _read(messages: Sequence[BaseMessage]) -> Iterator[Fields]:
    for message in messages:
        # LangChain puts its summary of trimmed history in the user's mouth.
        if message.additional_kwargs.get("lc_source") == "summarization":
            continue
        content: object = message.content
        if not isinstance(content, str) and not isinstance(message, ToolMessage):
            # The standard blocks read alike for every provider. Tool calls follow below.
            content = [block for block in message.content_blocks if block["type"] in _SPOKEN_BLOCKS]
        fields: dict[str, object] = {"content": content, "name": message.name}
        if isinstance(message, AIMessage):
            yield fields | {"role": "assistant", "tool_calls": message.tool_calls}
        elif isinstance(message, ToolMessage):
            result = {"tool_call_id": message.tool_call_id, "status": message.status}
            yield {**fields, **result, "role": "tool"}
        else:
            yield fields | {"role": getattr(message, "role", message.type)}
