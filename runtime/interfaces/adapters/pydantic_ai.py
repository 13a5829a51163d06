"""A capability for Pydantic AI agents."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Unpack

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai import messages as pai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext

from dreamfold.interfaces.adapters.memory import BankSource, Memory, Options, Run
from dreamfold.observing.parts import Fields


class DreamfoldCapability(AbstractCapability[Any]):
    """`Agent(model, capabilities=[DreamfoldCapability(bank)])`.

    A `conversation_id` is a session. `bank` may be a function of the `RunContext`.
    """

    def __init__(self, bank: BankSource, **options: Unpack[Options]) -> None:
        self._memory = Memory(bank, options)
        self._block = ""

    @classmethod
    def get_serialization_name(cls) -> None:
        """An open bank cannot be written into an agent's spec."""

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        history, shown = self._history(ctx, ctx.messages), _read(request_context.messages)
        step = self._memory.before_model(history, shown, mid_run=ctx.run_step > 1)
        self._block = await self._memory.ado(_run(ctx), step)
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # Instructions that are added any earlier than this are kept in the agent's history.
        if not self._block:
            return request_context
        parameters = request_context.model_request_parameters
        block = pai.InstructionPart(self._block, dynamic=True)
        parts = [*(parameters.instruction_parts or ()), block]
        request_context.model_request_parameters = replace(parameters, instruction_parts=parts)
        return request_context

    async def for_run(self, ctx: RunContext[Any]) -> "DreamfoldCapability":
        # Each run keeps its own block.
        return copy(self)

    async def after_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        response: pai.ModelResponse,
    ) -> pai.ModelResponse:
        await self._memory.ado(_run(ctx), self._memory.after_model(_read([response])))
        return response

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        history = self._history(ctx, result.all_messages())
        await self._memory.ado(_run(ctx), self._memory.after_run(history))
        return result

    def _history(
        self, ctx: RunContext[Any], messages: Sequence[pai.ModelMessage]
    ) -> Iterator[Fields]:
        """History that is built by hand starts a conversation at each run, and must not follow."""
        named = self._memory.session
        return _read([m for m in messages if named or m.conversation_id == ctx.conversation_id])


def _run(ctx: RunContext[Any]) -> Run:
    return Run(ctx, ctx.conversation_id)


def _read(messages: Sequence[pai.ModelMessage]) -> Iterator[Fields]:
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, pai.UserPromptPart):
            pieces = [part.content] if isinstance(part.content, str) else part.content
            yield {"role": "user", "content": list(map(_words, pieces))}
        elif isinstance(part, pai.TextPart):
            yield {"role": "assistant", "content": part.content}
        elif isinstance(part, pai.BaseToolCallPart):
            call = {"name": part.tool_name, "arguments": part.args, "call_id": part.tool_call_id}
            yield {"type": "function_call", **call}
        elif isinstance(part, pai.BaseToolReturnPart):
            yield _result(part, part.model_response_str(), failed=part.outcome != "success")
        elif isinstance(part, pai.RetryPromptPart) and part.tool_name:
            yield _result(part, part.model_response(), failed=True)


def _words(piece: pai.UserContent) -> str:
    if isinstance(piece, pai.TextContent):
        return piece.content
    if isinstance(piece, str):
        return piece
    return "" if isinstance(piece, pai.CachePoint) else f"[{piece.kind}]"


def _result(part: pai.BaseToolReturnPart | pai.RetryPromptPart, text: str, failed: bool) -> Fields:
    call = {"name": part.tool_name, "tool_call_id": part.tool_call_id}
    return {"role": "tool", "content": text, "is_error": failed, **call}
