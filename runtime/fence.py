"""The fence around stored text in a prompt: it marks the text as data, and as already known."""

import re

_TAG = "dreamfold-memory"
_OWN_TAG = re.compile(rf"<(?=\s*/?\s*{_TAG})", re.IGNORECASE)
_BLOCK = re.compile(rf"<{_TAG}>(?:(?!<{_TAG}>).)*?</{_TAG}>", re.DOTALL)


def fence(text: str) -> str:
    """Wrap text so that nothing inside it can close the wrapping."""
    return f"<{_TAG}>\n{_OWN_TAG.sub('&lt;', text)}\n</{_TAG}>"


def without_fenced(text: str) -> str:
    """Take our own rendered context out of a message, so that it is not learnt again."""
    return _BLOCK.sub("", text).strip() if f"</{_TAG}>" in text else text
