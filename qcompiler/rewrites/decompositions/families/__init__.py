"""Private: the shared decompositions, one family of ops a module. Every module here is loaded."""

import importlib
import pkgutil

from qcompiler.rewrites.decompositions.registry import DECOMPOSITIONS

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["DECOMPOSITIONS"]
