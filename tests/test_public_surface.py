"""What a release offered, every later one offers. public_surface.txt only ever gains lines."""

import argparse
import dataclasses
import inspect
import json
from pathlib import Path

import histwatch
from histwatch._cli import build_parser, main
from histwatch._engine import runtime as _runtime
from histwatch._findings import KINDS
from histwatch._pytest import Watcher
from histwatch._settings import Settings
from histwatch._state.live import Live
from support.sink_inputs import FULL, emit

HERE = Path(__file__).parent


def python_names(name, value):
    yield f"python {name}"
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.name != "self":
                place = f" at {position}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
                needed = parameter.default is parameter.empty and "VAR" not in parameter.kind.name
                yield f"python {name}({parameter.name}){place}{' required' * needed}"
    elif inspect.ismodule(value):
        for member in value.__all__:
            yield from python_names(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value):
        for member in {*vars(value), *vars(value).get("__annotations__", ())}:
            if not member.startswith("_") or member == "__init__":
                yield from python_names(f"{name}.{member}", vars(value).get(member))


def flags():
    (commands,) = [a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for name, command in commands.choices.items():
        yield f"command {name}"
        yield from (
            f"command {name} {flag}" for flag in set(command._option_string_actions) - {"-h", "--help"}
        )


def keys(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            if path.endswith(("totals.shapes", "totals.findings")):  # these keys are data
                continue
            yield f"{path}.{key}"
            yield from keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, f"{path}[]")


def test_no_public_name_goes_away_and_none_appears_by_accident(watch, capsys, monkeypatch):
    telemetry = watch(genai_spans=True)
    emit(_runtime.active().sinks, FULL)
    live = Live(0, 0, False, "gpt-4o", "openai", None, "linear", 300, 20, 0.5)
    monkeypatch.setattr(_runtime.Runtime, "live", lambda _: [live])
    assert main(["report", *map(str, HERE.glob("fixtures/recording_v1_*")), "--json"]) == 0
    offered = {
        *python_names("histwatch", histwatch),
        *(name for name in python_names("fixture", Watcher) if "__init__" not in name),
        *flags(),
        *(f"variable HISTWATCH_{field.name.upper()}" for field in dataclasses.fields(Settings)),
        *(f"attribute {name}" for name in telemetry.spans[0].attributes if ".finding." not in name),
        *(f"finding {code}" for code in KINDS),
        *(f"metric {name}" for name in telemetry.metrics()),
        *(
            f"metric {name} {label}"
            for name, points in telemetry.metrics().items()
            for label in points[0].attributes
        ),
        *keys(json.loads(capsys.readouterr().out), "json report"),
    }
    promised = set((HERE / "public_surface.txt").read_text().splitlines())
    assert sorted(promised - offered) == [], "these were released, and must stay"
    assert sorted(offered - promised) == [], "add these to public_surface.txt if they are meant to be public"
