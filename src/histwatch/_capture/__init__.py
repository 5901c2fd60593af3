"""Find the integrations, and switch each on when the app imports its library.

Every file in `clients/`, `transports/` and `frameworks/` defines an INTEGRATION, and imports its library
only lazily. `call.py` follows a call from its request to its end.
"""

import functools
import importlib
from collections.abc import Collection
from types import ModuleType

import wrapt

from histwatch import _scope
from histwatch._capture import patching
from histwatch._capture.patching import Integration, Patch
from histwatch._discovery import modules_in
from histwatch._guard import Guard

__all__ = ["Integration", "Patch", "install", "integrations", "integrations_in", "uninstall"]

_enabled: tuple[Integration, ...] = ()
_awaited: set[str] = set()  # modules whose import hook has not run yet; wrapt cannot remove a hook


@functools.cache
def integrations() -> tuple[Integration, ...]:
    folders = ("clients", "transports", "frameworks", "servers")
    return tuple(integration for folder in folders for integration in integrations_in(folder))


def integrations_in(package: str) -> tuple[Integration, ...]:
    """A file that serves twin libraries, such as httpx and httpx2, defines INTEGRATIONS."""
    found: list[Integration] = []
    for name in modules_in(f"{__name__}.{package}"):
        with Guard("loading an integration"):
            module = importlib.import_module(name)
            found += getattr(module, "INTEGRATIONS", None) or [module.INTEGRATION]
    return tuple(found)


def install(disabled: Collection[str] = ()) -> None:
    """Switch on all but the integrations with these names. Those are switched off, if they were on."""
    global _enabled
    _enabled = tuple(integration for integration in integrations() if integration.name not in disabled)
    for integration in integrations():
        if integration.name in disabled:
            _switch_off(integration)
    for integration in _enabled:
        for name in _modules_of(integration):
            if name not in _awaited:
                _awaited.add(name)
                wrapt.register_post_import_hook(functools.partial(_switch_on, name), name)


def _modules_of(integration: Integration) -> list[str]:
    names = [patch.module for patch in integration.patches]
    if integration.module:
        names.append(integration.module)
    return list(dict.fromkeys(names))


def uninstall() -> None:
    global _enabled
    _enabled = ()
    patching.remove_all()
    for integration in integrations():
        _switch_off(integration)


def _switch_off(integration: Integration) -> None:
    for patch in reversed(integration.patches):
        patching.remove(patch)
    _scope.probes[:] = [probe for probe in _scope.probes if probe != integration.probe]


def _switch_on(name: str, _: ModuleType) -> None:
    _awaited.discard(name)
    for integration in _enabled:
        for patch in integration.patches:
            if patch.module == name:
                with Guard("patching a library"):  # this runs inside the app's import statement
                    patching.apply(patch)
        probe = integration.probe if integration.module == name else None
        if probe and probe not in _scope.probes:
            _scope.probes.append(probe)
