"""What is known of each model: its real name and its limit."""

from collections.abc import Mapping

from histwatch._model import Limit, Reply, Request, Server
from histwatch._tokens import limits
from histwatch._values import Value, keep

_MAX_MODELS = 1_000


class Model(Value):
    requested_name: str  # it may be a deployment or an alias
    server: Server | None
    name: str  # as the replies give it
    limit: Limit | None = None
    limit_is_declared: bool = False  # by the user
    refused_at: int | None = None  # the limit that a refusal named

    limit_is_disproved: bool = False  # it is from our table, and the provider has served a larger prompt


class Models:
    """Each server's models are kept apart, because one name can be served with different limits."""

    def __init__(self) -> None:
        self.served: dict[tuple[str, Server | None], Model] = {}
        self._declared: Mapping[str, int] = {}

    def declare_limits(self, context_limits: Mapping[str, int]) -> None:
        self._declared = context_limits
        for model in self.served.values():
            self._set_limit(model)

    def limit_for(self, name: str, server: Server | None) -> Limit | None:
        """Any thread may ask. With no server, what was learnt counts if just one server has that model."""
        named = [model for model in list(self.served.values()) if model.requested_name == name]
        known = [model for model in named if server in (None, model.server)]
        if len(known) == 1:
            return known[0].limit
        return self._new_model(name, server).limit

    def of(self, request: Request) -> Model:
        key = (request.model, request.server)
        model = self.served.get(key)
        if model is None:
            model = self._new_model(request.model, request.server)
            keep(self.served, key, model, _MAX_MODELS)
        return model

    def learn(self, request: Request, reply: Reply) -> Model:
        """The model that a request named, brought up to date with the reply."""
        model = self.of(request)
        name = reply.model or model.name
        refused_at = _refused_at(model, reply)
        if name != model.name or refused_at != model.refused_at:
            model.name = name
            model.refused_at = refused_at
            self._set_limit(model)
        if model.limit and (reply.input_tokens or 0) > model.limit.input_cap and _is_served(reply):
            model.limit_is_disproved = not model.limit_is_declared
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
        model.limit_is_disproved = False
        limit = declared or _undeclared_limit(model)
        model.limit = limit and limits.with_rule_for_output(limit, model.name, model.server)


def _undeclared_limit(model: Model) -> Limit | None:
    listed = limits.limit_for(model.name, {}, model.server)
    listed = listed or limits.limit_for(model.requested_name, {}, model.server)
    refusal_agrees = listed is not None and model.refused_at in (listed.window, listed.input_cap)
    if model.refused_at and not refusal_agrees:
        return Limit(window=model.refused_at, input_cap=model.refused_at)
    return listed


def _is_served(reply: Reply) -> bool:
    """The provider took one prompt of the size that it reports."""
    return not reply.error and not reply.input_is_sum


def _refused_at(model: Model, reply: Reply) -> int | None:
    if reply.overflow:
        return reply.limit or model.refused_at
    if model.refused_at and not reply.input_is_sum and (reply.input_tokens or 0) > model.refused_at:
        return None  # the server has been given a larger limit since it refused
    return model.refused_at
