"""Private: the rows of the TFLite op table, one family a module. Every module here is loaded."""

import importlib
import pkgutil

from qcompiler.backends.tflite.table import LOWERINGS, RULES, WITHOUT_UINT8

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["LOWERINGS", "RULES", "WITHOUT_UINT8"]
