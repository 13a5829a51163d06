"""One request: its checked parameters, and the page that answers it."""

from collections.abc import Collection
from urllib.parse import urlencode

from jinja2 import Environment
from starlette.requests import Request
from starlette.responses import HTMLResponse

from dreamfold.errors import InputError
from dreamfold.interfaces.inspector.reader import Reader
from dreamfold.interfaces.inspector.verifier import Verifier
from dreamfold.store import Store

_MAX_DIGITS = 18


def address(path: str, **parameters: object) -> str:
    """Names go in the query, because a path could not hold one such as `..`."""
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


class Visit:
    def __init__(
        self, request: Request, store: Store, verifier: Verifier, templates: Environment
    ) -> None:
        self.store = store
        self._path = request.scope["path"]
        # The token is left out here, so that no link or form can repeat it.
        self._given = {k: v for k, v in request.query_params.items() if v and k != "token"}
        self._verifier = verifier
        self._templates = templates
        self._reader: Reader | None = None

    def text(self, name: str) -> str:
        return self._given.get(name, "")

    def number(self, name: str) -> int | None:
        if not (text := self.text(name)):
            return None
        if not _is_number(text):
            raise InputError(f"`{name}` is a whole number from 0.")
        return int(text)

    def choice(self, name: str, choices: Collection[str]) -> str:
        """One of the choices, or "" if none was made."""
        if (text := self.text(name)) and text not in choices:
            raise InputError(f"`{name}` is one of: {', '.join(choices)}.")
        return text

    async def reader(self) -> Reader:
        """The bank that the request names, at the moment that it names."""
        moment = self.text("as_of")
        as_of = int(moment) if _is_number(moment) else moment or None
        self._reader = await Reader.open(self.store.bank(self.text("bank")), as_of)
        return self._reader

    def link(self, path: str, **parameters: object) -> str:
        """Another page of the same bank, at the same moment."""
        as_of = self._reader.as_of if self._reader else None
        return address(path, **{"bank": self.text("bank"), "as_of": as_of, **parameters})

    def here(self, **changes: object) -> str:
        """This page, from its start, with some parameters changed."""
        return address(self._path, **{**self.others("before", "page"), **changes})

    def others(self, *names: str) -> dict[str, str]:
        """The parameters but for these."""
        return {name: value for name, value in self._given.items() if name not in names}

    def render(self, template: str, status: int = 200, /, **context: object) -> HTMLResponse:
        # Only now, so that the first page does not share the processor with it.
        if self._verifier.started_at is None:
            self._verifier.start()
        page = self._templates.get_template(f"{template}.html").render(
            context, visit=self, link=self.link, reader=self._reader, verifier=self._verifier
        )
        return HTMLResponse(page, status)


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) <= _MAX_DIGITS
