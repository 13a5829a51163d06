"""Claude Code's transcripts: JSON Lines in which messages lie among the tool's own records."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from dreamfold.interfaces.importers.entries import Entry, LeftOut, Said

_INJECTED = re.compile(
    r"<(system-reminder|local-command-\w+|command-message|task-notification|ide_\w+)>"
    r"(?:(?!</?\1>).)*+</\1>",
    re.DOTALL,
)
_COMMAND_TAG = re.compile(r"</?command-(?:name|args)>")
_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage")


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None


class _Line(msgspec.Struct, rename="camel"):
    type: str
    message: _Message
    session_id: str
    uuid: str | None = None
    timestamp: str | float | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    cwd: str | None = None


def recognises(record: Any) -> bool:
    if not isinstance(record, dict) or "type" not in record or "role" in record:
        return False
    return any(key in record for key in ("sessionId", "leafUuid", "snapshot"))


def read(place: str, record: Any) -> Iterator[Entry]:
    if isinstance(record, dict) and _is_bookkeeping(record):
        yield LeftOut("summaries and other records of Claude Code's own")
        return
    line = msgspec.convert(record, _Line)
    if not (content := _as_said(line.message.content)):
        yield LeftOut("empty messages and injected reminders")
        return
    message: dict[str, Any] = {
        "role": line.type,
        "content": content,
        "id": line.uuid,
        "at": line.timestamp,
        "session": line.session_id,
        "metadata": {"source": "claude-code"} | ({"cwd": line.cwd} if line.cwd else {}),
    }
    if line.is_sidechain:
        message["session"] = f"{line.session_id}/agent-{line.agent_id or 'sidechain'}"
        # A subagent's "user" is the agent that started it, whose words are not the person's.
        message["name"] = "Claude" if line.type == "user" else None
    yield Said(place, message)


def _is_bookkeeping(record: dict[str, Any]) -> bool:
    spoken = record.get("type") in ("user", "assistant", None)
    return not (spoken or isinstance(record.get("message"), dict)) or any(
        map(record.get, _NOT_SAID)
    )


def _as_said(content: Any) -> Any:
    """The content without what the tool slipped into it, in text and in tool results alike."""
    if isinstance(content, str):
        text, commands = _COMMAND_TAG.subn("", _INJECTED.sub("", content))
        if commands:
            return " ".join(text.split())
        return content if text == content and text.strip() else text.strip()
    if not isinstance(content, list):
        return content
    blocks = []
    for block in content:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind == "tool_result":
            blocks.append({**block, "content": _as_said(block.get("content"))})
        elif kind != "text":
            blocks.append(block)
        elif text := _as_said(block.get("text")):
            blocks.append({**block, "text": text})
    return blocks
