"""Repeating a request to the embedded Prefect server that met its SQLite file locked.

A transaction that reads and then writes fails at once if another has written meanwhile. The server
rolls it back and answers 503, for the client to ask again, which Prefect's UI does not do.
"""

import asyncio

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PAUSES = [0.02] * 10 + [0.25] * 40  # seconds


class ReplayWhenBusy:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        for pause in _PAUSES:
            if await self._attempt(scope, body, receive, send):
                return
            await asyncio.sleep(pause)
        await self._app(scope, _replaying(body, receive), send)

    async def _attempt(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> bool:
        """False if the answer was 503, of which the client is then sent nothing."""
        is_busy = False

        async def send_unless_busy(message: Message) -> None:
            nonlocal is_busy
            is_busy = is_busy or message.get("status") == 503
            if not is_busy:
                await send(message)

        try:
            await self._app(dict(scope), _replaying(body, receive), send_unless_busy)
        except Exception:
            if not is_busy:  # Starlette raises an error again after it has answered with it
                raise
        return not is_busy


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
