"""A framework's history as turns that can be recognised when they are sent again."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dreamfold.errors import InputError
from dreamfold.fence import without_fenced
from dreamfold.observing.inputs import MAX_MESSAGE_CHARS
from dreamfold.observing.parts import Fields, Part, split_message, without_base64
from dreamfold.observing.secrets import mask_secrets

logger = logging.getLogger("dreamfold")


class Turn(NamedTuple):
    """What becomes one episode."""

    # Equal for equal turns. A tool call and its result go by the call's id, because frameworks
    # reformat arguments and clear old results.
    mark: str
    part: Part
    speaker: str | None

    @property
    def from_model(self) -> bool:
        return self.part.role in ("assistant", "tool_call")

    def message(self, number: int, tool: str | None) -> dict[str, Any]:
        """For `observe`, as the `number`th turn with this mark in its session."""
        part, id = self.part, f"{self.mark}-{number}"
        if part.role == "tool_call":
            arguments = part.text[len(part.tool) + 1 : -1]
            call = {"name": part.tool, "arguments": arguments, "call_id": part.call_id}
            return {"id": id, "type": "function_call", **call}
        if part.role == "tool_result":
            call = {"name": part.tool or tool, "tool_call_id": part.call_id}
            return {"id": id, "role": "tool", "content": part.text, "is_error": part.failed, **call}
        return {"id": id, "role": part.role, "content": part.text, "name": self.speaker}


def mark_of(role: str, identity: str) -> str:
    return hashlib.blake2s(
        f"{role} {identity}".encode(errors="surrogatepass"), digest_size=10
    ).hexdigest()


def read_turns(messages: Iterable[Fields]) -> list[Turn]:
    """Messages in any shape that `observe` takes. One that it would refuse costs only itself."""
    turns: list[Turn] = []
    for message in messages:
        try:
            turns += _turns(message)
        except InputError as error:
            logger.warning("A message was not recorded: %s", error)
    return turns


def _turns(message: Fields) -> Iterator[Turn]:
    for part in filter(None, split_message(message)):
        # Half the limit leaves room for masks that are longer than what they hide.
        part.text = without_base64(without_fenced(part.text))[: MAX_MESSAGE_CHARS // 2]
        if part.text.strip():
            speaker = message.get("name")
            # The mark is stored, so it must not let anyone test guesses at a masked secret.
            identity = part.call_id or f"{speaker} {mask_secrets(part.text.strip())[0]}"
            yield Turn(mark_of(part.role, identity), part, speaker)
