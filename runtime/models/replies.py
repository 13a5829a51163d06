"""Asking a model for JSON, and finding that JSON in whatever it sends back."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

S = TypeVar("S", bound=msgspec.Struct)

# Some chat templates write the opening tag themselves, so the reply holds only the closing one.
_THINKING = re.compile(r"\A(?!\s*[{`]).*?</think(?:ing)?>|\A\s*<think(?:ing)?>.*", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*"')


def schema_of(shape: type[msgspec.Struct]) -> dict[str, Any]:
    """The JSON schema of a struct, with no references, which not every provider follows."""
    root = msgspec.json.schema(shape)
    definitions = root.pop("$defs")

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(child) for child in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            node = definitions[node["$ref"].rpartition("/")[2]] | node
        return {key: inline(child) for key, child in node.items() if key != "$ref"}

    schema: dict[str, Any] = inline(root)
    return schema


def without_thinking(text: str) -> str:
    return _THINKING.sub("", text, count=1).strip()


def parse(text: str, shape: type[S]) -> S:
    """The longest JSON object in a text that is a valid `shape`, or else a `ValueError`.

    The longest wins so that an empty example beside the answer never passes for the answer.
    """
    fields = set(shape.__struct_encode_fields__)
    # Encoding again refuses half a surrogate pair, which the log could not hold.
    found = [msgspec.json.encode(value) for value in _objects(text) if value.keys() & fields]
    if not found:
        raise ValueError(f"no complete JSON object with the fields {', '.join(sorted(fields))}")
    return msgspec.json.decode(max(found, key=len), type=shape, strict=False)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    # Models write null for a field that they mean to leave out.
    decoder = json.JSONDecoder(
        object_pairs_hook=lambda pairs: {key: value for key, value in pairs if value is not None},
        strict=False,
    )
    position = 0
    while opening := _OBJECT_START.search(text, position):
        try:
            value, position = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position = opening.start() + 1
        else:
            yield value
