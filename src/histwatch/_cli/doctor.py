"""`histwatch doctor`: what would be watched in this environment, and whether its outputs answer."""

import argparse
import contextlib
import importlib
import importlib.metadata
import io
import logging
import os
import platform
import sys
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from histwatch._capture import Integration

HELP = "List what histwatch would watch here, and check the endpoint, the store and the vocabulary."

_PATCHED = "patched"
# Importing a framework to examine it should not report to its makers, or download anything.
_NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
    "MEM0_TELEMETRY": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="exit with 1 if a check finds a problem")


def run(args: argparse.Namespace) -> int:
    from histwatch._cli import probes
    from histwatch._instrument import check_disabled
    from histwatch._settings import Settings
    from histwatch._sinks import outputs
    from histwatch._sinks.endpoints import Urls

    settings = Settings.from_environment()
    check_disabled(settings.disable)

    # These come first: importing a framework can load a .env file, and patches the HTTP libraries.
    destination = outputs.describe(settings)
    urls = Urls.of(settings.endpoint)
    store = probes.of_store(settings.store)
    receivers = [probes.of_receiver("traces", urls.traces)] if urls.traces else []
    if urls.metrics:
        receivers.append(probes.of_receiver("metrics", urls.metrics))
    answers = [receiver.result() for receiver in receivers]
    sections = {
        "Vocabulary": probes.of_vocabulary(settings.tokenizer),
        "Spans, if instrument() is given no arguments": [probes.Result(destination), *answers],
        "Store": [store.result()],
    }

    os.environ.update(_NO_TELEMETRY)
    print(f"histwatch {importlib.metadata.version('histwatch')}, Python {platform.python_version()}")

    print("\nClients, frameworks and servers")
    patched = _list_integrations(settings.disable)
    _list_other_clients(patched)

    for heading, results in sections.items():
        print(f"\n{heading}", *results, sep="\n  ")
    has_problem = any(result.is_problem for results in sections.values() for result in results)
    return 1 if has_problem and args.strict else 0


def _list_integrations(disabled: Collection[str]) -> set[str]:
    """Gives the names of those that would be patched."""
    from histwatch import _capture

    patched = set()
    absent = []
    for integration in _capture.integrations():
        version = _version(integration.distribution)
        if version is None:
            absent.append(integration.name)
            continue
        if integration.name in disabled:
            verdict, notes = "left out by HISTWATCH_DISABLE", list[str]()
        else:
            verdict, notes = _examine(integration)
        if verdict == _PATCHED:
            patched.add(integration.name)
        if integration.distribution != integration.name:
            version = f"({integration.distribution} {version})"
        print(f"  {integration.name} {version}: {verdict}", *notes, sep="\n    ", flush=True)
    if absent:
        print(f"  not installed: {', '.join(dict.fromkeys(absent))}")
    return patched


def _list_other_clients(patched: Collection[str]) -> None:
    from histwatch._capture import reach

    lines = []
    for carried in reach.CARRIED:
        if version := _version(carried.distribution):
            if through := [name for name in carried.through if name in patched]:
                verdict = f"watched through {', '.join(through)}"
            else:
                verdict = f"not watched: it needs {' or '.join(carried.through)} to be patched"
            lines.append(f"{carried.distribution} {version}: {verdict}")
    for unseen in reach.UNSEEN:
        if version := _version(unseen.distribution):
            lines.append(f"{unseen.distribution} {version}: not watched: it {unseen.reason}")
    if lines:
        print("\nOther clients", *lines, sep="\n  ")


def _version(distribution: str) -> str | None:
    if distribution in sys.stdlib_module_names:
        return platform.python_version()
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _examine(integration: "Integration") -> tuple[str, list[str]]:
    """Import the library and really apply its patches. Give a verdict, and notes under it."""
    from histwatch._capture import patching

    applied = 0
    problems = []
    needs = []
    for patch in integration.patches:
        try:
            with _quiet():
                importlib.import_module(patch.module)
                patching.apply(patch)
        except Exception as error:
            if package := _missing_package(error, patch.module):
                needs.append(f"not in use: {patch.module} needs {package}")
            elif not patch.optional:
                cause = str(error).partition("\n")[0]
                problems.append(f"not patched: {patch.module} ({type(error).__name__}: {cause})")
            continue
        if patching.is_applied(patch):
            applied += 1
        elif not patch.optional:
            problems.append(f"not patched: this version has no {patch.module}.{patch.target}")
    patching.remove_all()
    notes = list(dict.fromkeys(problems + needs))
    notes += [f"not watched: {way}" for way in integration.unwatched]
    if not applied:
        return "not patched", notes
    if problems:
        return "partly patched", notes
    return _PATCHED, notes


def _missing_package(error: BaseException | None, module: str) -> str | None:
    """Another package that the module needs, as for an extra that is not installed."""
    while error and not isinstance(error, ModuleNotFoundError):
        error = error.__context__
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return None
    package = error.name.partition(".")[0]
    return None if package == module.partition(".")[0] else package


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Frameworks print banners and warnings as they are imported."""
    logging.disable()
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
