"""Who gets an answer, and what a browser may do with it."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, because a tunnel may have its own. It is the name that DNS rebinding cannot fake.
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Erasure cannot reach a browser's cache.
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    """Lets through requests for a loopback name that bring the token, or the cookie it earns."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._session = secrets.token_urlsafe(32)
        # Browsers share cookies between ports, and two inspectors may be open at once.
        self._cookie = f"dreamfold-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, headers, app = HTTPConnection(scope), dict(_HEADERS), self._app
        if not _OWN_HOST.fullmatch(request.headers.get("host", "")):
            app = PlainTextResponse("The inspector answers only to 127.0.0.1 and localhost.", 400)
        elif _equal(request.query_params.get("token", ""), self._token):
            headers["Set-Cookie"] = (
                f"{self._cookie}={self._session}; Path=/; HttpOnly; SameSite=Strict"
            )
        elif not _equal(request.cookies.get(self._cookie, ""), self._session):
            app = PlainTextResponse(
                "Open the address that `dreamfold inspect` printed, with its token.", 403
            )

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
            await send(message)

        await app(scope, receive, send_with_headers)


def _equal(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
