"""What traffic has taught us about each model: its real name, its limit and its vocabulary."""

from collections.abc import Mapping

from histwatch._analysis.calibration import Calibration
from histwatch._guard import say_once
from histwatch._model import Limit, Reply, Request, Server
from histwatch._tokens import limits

_MAX_MODELS = 1_000


class Model:
    __slots__ = ("calibrations", "declared", "limit", "name", "refused_at")

    def __init__(self, name: str) -> None:
        self.name = name  # as replies give it; a request may name a deployment or an alias
        self.refused_at: int | None = None
        self.limit: Limit | None = None
        self.declared = False  # the limit is the user's
        self.calibrations = {True: Calibration(), False: Calibration()}  # with and without a vocabulary


class Models:
    """Each server's models apart: one name can be served with different windows."""

    def __init__(self, context_limits: Mapping[str, int]) -> None:
        self._served: dict[tuple[str, Server | None], Model] = {}
        self.configure(context_limits)

    def configure(self, context_limits: Mapping[str, int]) -> None:
        self._declared = context_limits
        for (asked, _), model in self._served.items():
            model.limit = self._limit(asked, model)

    def limit_for(self, asked: str, server: Server | None) -> Limit | None:
        """With no server given, what was learnt counts only if one server alone has that model."""
        known = [m for (name, at), m in list(self._served.items()) if name == asked and server in (at, None)]
        return known[0].limit if len(known) == 1 else self._limit(asked, Model(asked))

    def after(self, request: Request, reply: Reply) -> Model:
        """The model that a request named, brought up to date with its reply."""
        asked = request.model
        model = self._served.get((asked, request.server))
        if model is None:
            if len(self._served) >= _MAX_MODELS:
                del self._served[next(iter(self._served))]
            model = self._served[asked, request.server] = Model(asked)
        elif not (reply.overflow or model.refused_at) and (not reply.model or reply.model == model.name):
            return model
        model.name = reply.model or model.name
        if reply.overflow:
            model.refused_at = reply.limit or model.refused_at
        elif (reply.input_tokens or 0) > (model.refused_at or 0):  # the server has been given more room
            model.refused_at = None
        model.limit = self._limit(asked, model)
        return model

    def _limit(self, asked: str, model: Model) -> Limit | None:
        declared = limits.declared(asked, self._declared) or limits.declared(model.name, self._declared)
        model.declared = declared is not None
        if declared:
            return declared
        listed = limits.limit_for(model.name, {}) or limits.limit_for(asked, {})
        if model.refused_at and not (listed and model.refused_at in listed):
            return Limit(model.refused_at, model.refused_at)
        return listed


def say_limit_is_unknown(model: str) -> None:
    say_once(
        ("unknown limit", model),
        "histwatch does not know the context limit of %r, so it cannot say how many turns are left. "
        "Set it with instrument(context_limits={%r: TOKENS}) or HISTWATCH_CONTEXT_LIMITS.",
        model,
        model,
    )
