"""One call can pass several watched libraries, such as openai and httpx. The outermost one records it."""

from contextvars import ContextVar, Token
from typing import Any

from histwatch._guard import ours


class Claim:
    """Inside `with Claim():`, the libraries further down leave their requests alone.

    If the claim names its `http_client`, that library leaves its latest `response` here.
    """

    __slots__ = ("_token", "http_client", "is_open", "response")
    _token: "Token[Claim | None]"

    def __init__(self, http_client: object = None) -> None:
        self.http_client = http_client
        self.response: Any = None

    def __enter__(self) -> None:
        self.is_open = True
        self._token = _claim.set(self)

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        # A task that was started inside the block keeps this claim in its context.
        self.is_open = False
        self.http_client = self.response = None
        try:
            _claim.reset(self._token)
        except ours(ValueError, RuntimeError):  # the garbage collector closed a coroutine in another context
            return


_claim: ContextVar[Claim | None] = ContextVar("histwatch_claim", default=None)


def open_claim() -> Claim | None:
    claim = _claim.get()
    return claim if claim and claim.is_open else None
