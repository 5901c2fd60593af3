"""What traffic has taught us about each model: its real name, its limit and its vocabulary."""

from collections.abc import Mapping

from histwatch._analysis.calibration import Calibration
from histwatch._guard import say_once
from histwatch._model import Limit, Reply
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
    def __init__(self, context_limits: Mapping[str, int]) -> None:
        self._by_request_name: dict[str, Model] = {}
        self.configure(context_limits)

    def configure(self, context_limits: Mapping[str, int]) -> None:
        self._declared = context_limits
        for asked, model in self._by_request_name.items():
            model.limit = self._limit(asked, model)

    def limit_for(self, asked: str) -> Limit | None:
        model = self._by_request_name.get(asked)
        return model.limit if model else self._limit(asked, Model(asked))

    def after(self, asked: str, reply: Reply) -> Model:
        """The model that a request named, brought up to date with its reply."""
        model = self._by_request_name.get(asked)
        refused_at = reply.limit if reply.overflow else None
        if model is None:
            if len(self._by_request_name) >= _MAX_MODELS:
                del self._by_request_name[next(iter(self._by_request_name))]
            model = self._by_request_name[asked] = Model(asked)
        elif not refused_at and (not reply.model or reply.model == model.name):
            return model
        model.name, model.refused_at = reply.model or model.name, refused_at or model.refused_at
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
