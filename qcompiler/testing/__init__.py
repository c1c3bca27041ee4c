"""A conformance kit for backends. Subclass `Conformance` in a pytest module."""

from qcompiler.scoring.codes import Tolerance
from qcompiler.testing._case import Case, Input, case, weights
from qcompiler.testing._conformance import Conformance

__all__ = ["Case", "Conformance", "Input", "Tolerance", "case", "weights"]
