"""Dimensions that may be symbolic. A symbol is a product of named factors, such as `4*batch*length`."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable

Dim = int | str


def opaque(*meaning: object) -> str:
    """A symbol for a size that we cannot reason about. Equal meanings give equal symbols."""
    return "~" + hashlib.blake2b(repr(meaning).encode(), digest_size=6).hexdigest()


def product(dims: Iterable[Dim]) -> Dim:
    parts = [_factors(dim) for dim in dims]
    return _joined(math.prod(number for number, _ in parts), sum((names for _, names in parts), Counter()))


def total(dims: Iterable[Dim]) -> Dim:
    """A sum, whose symbol does not depend on the order of its terms."""
    terms = sorted((dim for dim in dims if dim != 0), key=str)
    numbers = [dim for dim in terms if isinstance(dim, int)]
    return sum(numbers) if len(numbers) == len(terms) else opaque("+", terms) if terms[1:] else terms[0]


def quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The exact quotient, or None if it cannot be shown to be whole."""
    (top, above), (bottom, below) = _factors(dividend), _factors(divisor)
    return None if bottom == 0 or top % bottom or below - above else _joined(top // bottom, above - below)


def broadcast(*shapes: tuple[Dim, ...]) -> tuple[Dim, ...]:
    rank, result = max(map(len, shapes)), list[Dim]()
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        sizes = sorted({dim for dim in column if dim != 1}, key=str)
        numbers = [dim for dim in sizes if isinstance(dim, int)]
        result.append(numbers[0] if numbers else opaque("broadcast", sizes) if sizes[1:] else (*sizes, 1)[0])
    return tuple(result)


def _factors(dim: Dim) -> tuple[int, Counter[str]]:
    if isinstance(dim, int):
        return dim, Counter()
    names = dim.split("*")
    return (int(names.pop(0)) if names[0].isdigit() else 1), Counter(names)


def _joined(number: int, names: Counter[str]) -> Dim:
    if number == 0 or not names:
        return number
    return "*".join([str(number)] * (number != 1) + sorted(names.elements()))
