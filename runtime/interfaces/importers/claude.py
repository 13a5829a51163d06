"""Claude's data export: conversations that list their `chat_messages` in order."""

from collections.abc import Iterator
from typing import Any

import msgspec

from dreamfold.interfaces.importers.entries import Entry, LeftOut, Said, digest, guarded

_BOOKKEEPING = ("token_budget", "flag")


class _Conversation(msgspec.Struct):
    chat_messages: list[Any]
    uuid: str | None = None
    name: str | None = None
    created_at: str | float | None = None


class _File(msgspec.Struct):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(msgspec.Struct):
    sender: str
    uuid: str | None = None
    text: str | None = None
    content: list[dict[str, Any]] | str | None = None
    created_at: str | float | None = None
    attachments: list[_File] | None = None
    files: list[_File] | None = None


def recognises(record: Any) -> bool:
    return isinstance(record, dict) and "chat_messages" in record


def read(place: str, record: Any) -> Iterator[Entry]:
    conversation = msgspec.convert(record, _Conversation)
    title, started = conversation.name, conversation.created_at
    shared = {
        "session": conversation.uuid or digest(title, started),
        "metadata": {"source": "claude", "title": title} if title else {"source": "claude"},
        "at": started or None,
    }
    for number, message in enumerate(conversation.chat_messages, 1):
        yield from guarded(_message, f"{place}, message {number}", message, shared)


def _message(place: str, given: Any, shared: dict[str, Any]) -> Iterator[Entry]:
    message = msgspec.convert(given, _Message)
    shared["at"] = message.created_at or shared["at"]
    if blocks := _blocks(message) + _files(message):
        yield Said(place, {**shared, "id": message.uuid, "role": message.sender, "content": blocks})
    else:
        yield LeftOut("empty messages")


def _blocks(message: _Message) -> list[dict[str, Any]]:
    """`text` repeats `content` less exactly, so it counts only where that has no words."""
    content = message.content or []
    given = [{"type": "text", "text": content}] if isinstance(content, str) else content
    blocks = [
        block
        for block in given
        if block.get("type") not in _BOOKKEEPING
        and (block.get("type") != "text" or str(block.get("text") or "").strip())
    ]
    if (message.text or "").strip() and not any(block.get("text") for block in blocks):
        blocks.append({"type": "text", "text": message.text})
    return blocks


def _files(message: _Message) -> list[dict[str, Any]]:
    attachments = message.attachments or []
    named = {file.file_name for file in attachments}
    others = [file for file in message.files or () if file.file_name not in named]
    return [
        {"type": "file", "filename": file.file_name, "content": file.extracted_content}
        for file in attachments + others
    ]
