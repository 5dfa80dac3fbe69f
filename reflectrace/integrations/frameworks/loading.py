"""Attach each integration when the program imports its framework, and never earlier."""

import importlib
from functools import cache, partial
from types import ModuleType
from typing import NamedTuple

from reflectrace.integrations.frameworks.hooks import Hooks


class Integration(NamedTuple):
    # The module whose import attaches it. `startup/sitecustomize.py` has to know its package too.
    imported: str
    distribution: str
    # A module of this package, with a function `attach(hooks)`.
    module: str


INTEGRATIONS: tuple[Integration, ...] = ()


@cache
def install() -> None:
    import wrapt

    for integration in INTEGRATIONS:
        wrapt.register_post_import_hook(partial(_attach, integration), integration.imported)


def _attach(integration: Integration, imported: ModuleType) -> None:
    from importlib import metadata

    try:
        version = metadata.version(integration.distribution)
    except metadata.PackageNotFoundError:
        return  # a module of the program's own, such as `agents`
    name = f"{__package__}.{integration.module}"
    Hooks(f"{integration.distribution} {version}").attach(
        lambda hooks: importlib.import_module(name).attach(hooks)
    )
