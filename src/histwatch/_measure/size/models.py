"""What traffic has taught us about each model: its real name, its limit and its calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from histwatch._cache import Cache
from histwatch._guard import say_once
from histwatch._measure.size.calibration import Calibration
from histwatch._model import Limit, Reply, Request, Server
from histwatch._tokens import limits

_MAX_MODELS = 1_000


@dataclass(slots=True)
class Model:
    requested_name: str  # it may be a deployment or an alias
    server: Server | None
    name: str  # as the replies give it
    limit: Limit | None = None
    limit_is_declared: bool = False  # by the user
    refused_at: int | None = None  # the limit that a refusal named

    # One for counts made with a vocabulary, and one for estimates made with none.
    counted_calibration: Calibration = field(default_factory=Calibration)
    estimated_calibration: Calibration = field(default_factory=Calibration)


class Models:
    """Each server's models are kept apart, because one name can be served with different limits."""

    def __init__(self) -> None:
        self._served: Cache[tuple[str, Server | None], Model] = Cache(_MAX_MODELS)
        self._declared: Mapping[str, int] = {}

    def declare_limits(self, context_limits: Mapping[str, int]) -> None:
        self._declared = context_limits
        for _, model in self._served.items():
            self._set_limit(model)

    def limit_for(self, name: str, server: Server | None) -> Limit | None:
        """With no server given, what was learnt counts only if just one server has that model."""
        named = [model for _, model in self._served.items() if model.requested_name == name]
        known = [model for model in named if server in (None, model.server)]
        if len(known) == 1:
            return known[0].limit
        return self._new_model(name, server).limit

    def learn(self, request: Request, reply: Reply) -> Model:
        """The model that a request named, brought up to date with the reply."""
        key = (request.model, request.server)
        model = self._served.get(key)
        if model is None:
            model = self._new_model(request.model, request.server)
            self._served.put(key, model)

        name = reply.model or model.name
        refused_at = _refused_at(model, reply)
        if name != model.name or refused_at != model.refused_at:
            model.name = name
            model.refused_at = refused_at
            self._set_limit(model)
        return model

    def _new_model(self, name: str, server: Server | None) -> Model:
        model = Model(requested_name=name, server=server, name=name)
        self._set_limit(model)
        return model

    def _set_limit(self, model: Model) -> None:
        """The user's word comes first, then a refusal, then our table."""
        declared = limits.declared(model.requested_name, self._declared)
        declared = declared or limits.declared(model.name, self._declared)
        model.limit_is_declared = declared is not None
        if declared:
            model.limit = declared
            return

        listed = limits.limit_for(model.name, {}, model.server)
        listed = listed or limits.limit_for(model.requested_name, {}, model.server)
        refusal_agrees = listed is not None and model.refused_at in (listed.window, listed.input_cap)
        if model.refused_at and not refusal_agrees:
            model.limit = Limit(window=model.refused_at, input_cap=model.refused_at)
        else:
            model.limit = listed


def _refused_at(model: Model, reply: Reply) -> int | None:
    if reply.overflow:
        return reply.limit or model.refused_at
    if model.refused_at and not reply.input_is_sum and (reply.input_tokens or 0) > model.refused_at:
        return None  # the server has been given a larger limit since it refused
    return model.refused_at


def say_limit_is_unknown(model: str) -> None:
    say_once(
        ("unknown limit", model),
        "histwatch does not know the context limit of %r, so it cannot say how many turns are left. "
        "Set it with instrument(context_limits={%r: TOKENS}) or HISTWATCH_CONTEXT_LIMITS.",
        model,
        model,
    )
