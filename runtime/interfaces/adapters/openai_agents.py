"""Memory for runs of the OpenAI Agents SDK."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from inspect import isawaitable
from typing import Any, TypedDict, Unpack

from agents import Agent, ItemHelpers, ModelResponse, RunConfig, RunContextWrapper, RunHooks, Tool
from agents.run import CallModelData, ModelInputData
from agents.run_context import AgentHookContext
from agents.tool_context import ToolContext

from dreamfold.interfaces.adapters.memory import BankSource, Memory, Options, Run, with_block
from dreamfold.observing.parts import Fields, as_fields


class RunOptions(TypedDict):
    hooks: RunHooks[Any]
    run_config: RunConfig


class DreamfoldMemory:
    """`Runner.run(agent, text, **memory.run_options())`, with `memory = DreamfoldMemory(bank)`.

    `bank` may be a function of the run's `context`.
    """

    def __init__(self, bank: BankSource, **options: Unpack[Options]) -> None:
        self._memory = Memory(bank, options)

    def run_options(
        self, run_config: RunConfig | None = None, hooks: RunHooks[Any] | None = None
    ) -> RunOptions:
        """Arguments for one run, which add memory to any `run_config` and `hooks` of your own.

        The config's `group_id` names the session.
        """
        config = run_config or RunConfig()
        ours = _Hooks(self._memory, config, hooks or RunHooks())
        return {"hooks": ours, "run_config": replace(config, call_model_input_filter=ours.filter)}


class _Hooks(RunHooks[Any]):
    def __init__(self, memory: Memory, config: RunConfig, theirs: RunHooks[Any]) -> None:
        self._memory = memory
        self._config = config
        self._theirs = theirs
        # Results that no model has seen. A run can end on one.
        self._results: list[object] = []
        self._mid_run = False
        for name in dir(theirs):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(theirs, name))

    async def filter(self, call: CallModelData[Any]) -> ModelInputData:
        # Their filter goes first, because what it takes out may be what must not be stored.
        data = call.model_data
        if theirs := self._config.call_model_input_filter:
            filtered = theirs(call)
            data = await filtered if isawaitable(filtered) else filtered
        step = self._memory.before_model(_read(data.input), mid_run=self._mid_run)
        self._results, self._mid_run = [], True
        block = await self._memory.ado(self._run(call.context), step)
        return replace(data, instructions=with_block(data.instructions, block))

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        step = self._memory.after_model(_read(response.output))
        await self._memory.ado(self._run(context.context), step)
        await self._theirs.on_llm_end(context, agent, response)

    async def on_tool_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        if isinstance(context, ToolContext) and context.tool_call:
            self._results.append(ItemHelpers.tool_call_output_item(context.tool_call, result))
        await self._theirs.on_tool_end(context, agent, tool, result)

    async def on_agent_end(
        self, context: AgentHookContext[Any], agent: Agent[Any], output: Any
    ) -> None:
        step = self._memory.after_run(_read(self._results))
        await self._memory.ado(self._run(context.context), step)
        await self._theirs.on_agent_end(context, agent, output)

    def _run(self, context: object) -> Run:
        return Run(context, self._config.group_id)


def _read(items: Iterable[object]) -> Iterator[Fields]:
    return filter(None, map(as_fields, items))
