"""ChatGPT's data export, where each conversation is a tree and one branch of it was kept."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from dreamfold.errors import InputError
from dreamfold.interfaces.importers.entries import Entry, LeftOut, Said, digest, guarded

# Private-use characters enclose a citation or a widget: its kind, then its arguments.
_MARK = re.compile("\ue200([^\ue200\ue201]*)\ue201|【\\d[\\d:]*†[^【】]*】|[\ue200-\ue206]")
_ENTITY_NAME = re.compile(r'\[\s*"[^"]*"\s*,\s*"((?:[^"\\]|\\.)*)"')
_UNSAID = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")


class _Node(msgspec.Struct):
    message: Any = None
    parent: str | None = None


class _Conversation(msgspec.Struct):
    mapping: dict[str, _Node]
    current_node: str | None = None
    conversation_id: str | None = None
    id: str | None = None
    title: str | None = None
    create_time: float | str | None = None


class _Author(msgspec.Struct):
    role: str
    name: str | None = None


class _Content(msgspec.Struct):
    content_type: str = "text"
    parts: list[str | dict[str, Any] | None] | None = None
    text: str | None = None
    result: str | None = None
    summary: str | None = None


class _Message(msgspec.Struct):
    author: _Author
    content: _Content | None = None
    create_time: float | str | None = None
    recipient: str | None = None
    metadata: dict[str, Any] | None = None


def recognises(record: Any) -> bool:
    return isinstance(record, dict) and "mapping" in record


def read(place: str, record: Any) -> Iterator[Entry]:
    conversation = msgspec.convert(record, _Conversation)
    nodes, title = conversation.mapping, conversation.title
    branch = [key for key in _branch(conversation) if nodes[key].message is not None]
    abandoned = sum(node.message is not None for node in nodes.values()) - len(branch)
    yield LeftOut("messages on abandoned branches", abandoned)
    started = conversation.create_time
    shared = {
        "session": conversation.conversation_id or conversation.id or digest(title, started),
        "metadata": {"source": "chatgpt", "title": title} if title else {"source": "chatgpt"},
        "at": started or next(filter(None, (_time(nodes[key]) for key in branch)), None),
    }
    for number, key in enumerate(branch, 1):
        # A message with no time of its own was said no earlier than the one before it.
        shared["at"] = _time(nodes[key]) or shared["at"]
        fields = {**shared, "id": key}
        yield from guarded(_message, f"{place}, message {number}", nodes[key].message, fields)


def _time(node: _Node) -> Any:
    return node.message.get("create_time") if isinstance(node.message, dict) else None


def _branch(conversation: _Conversation) -> list[str]:
    """From the root to `current_node` or, where that is missing, to the last leaf."""
    nodes, key = conversation.mapping, conversation.current_node
    if key not in nodes and nodes:
        parents = {node.parent for node in nodes.values()}
        key = next((leaf for leaf in reversed(nodes) if leaf not in parents), next(iter(nodes)))
    branch: list[str] = []
    while key is not None and key in nodes:
        if len(branch) == len(nodes):
            raise InputError("its messages are each other's parents.")
        branch.append(key)
        key = nodes[key].parent
    return branch[::-1]


def _message(place: str, given: Any, fields: dict[str, Any]) -> Iterator[Entry]:
    message = msgspec.convert(given, _Message)
    content, role = message.content or _Content(), message.author.role
    hidden = (message.metadata or {}).get("is_visually_hidden_from_conversation")
    if hidden or role == "system" or content.content_type in _UNSAID:
        yield LeftOut("hidden messages")
    elif not (text := _text(content)).strip():
        yield LeftOut("empty messages")
    elif role == "assistant" and message.recipient not in (None, "all"):
        call = {"type": "function_call", "name": message.recipient, "arguments": text}
        yield Said(place, {**fields, **call})
    else:
        yield Said(place, {**fields, "role": role, "name": message.author.name, "content": text})


def _text(content: _Content) -> str:
    parts = content.parts or (content.text, content.result, content.summary)
    return _MARK.sub(_unmarked, "\n".join(_part_text(part) for part in parts if part))


def _part_text(part: str | dict[str, Any]) -> str:
    if isinstance(part, str):
        return part
    kind = str(part.get("content_type", "file")).removesuffix("_asset_pointer")
    return str(part.get("text") or f"[{kind}]")


def _unmarked(mark: re.Match[str]) -> str:
    """Citations go. A mark that stands for a name in the sentence leaves that name."""
    kind, *arguments = (mark[1] or "").split("\ue202")
    if not arguments or not (kind.endswith("entity") or kind in ("url", "link_title")):
        return ""
    name = _ENTITY_NAME.match(arguments[0])
    return name[1] if name else arguments[0]
