"""Checking the JSON of an exported program, parts of which PyTorch evaluates or pastes into Python source."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

_IDENTIFIER = re.compile(r"\w*")
_NAMES = ("name", "as_name", "forward_arg_names", "field_names")
_QUOTABLE = re.compile(r"[^\"'\\\0\r\n]*")  # it cannot end a quoted string
_PLAIN = re.compile(r"[\w .+-]*|<=[\d.]+")  # it can call nothing, even outside quotes
_HIGHER_ORDER = (
    "cond|while_loop|scan|associative_scan|map_impl|wrap|wrap_with_set_grad_enabled|wrap_with_autocast|invoke_subgraph|"
    "auto_functionalized(_v2)?|with_effects|flex_attention|hints_wrapper|strict_mode|tag_activation_checkpoint"
)
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|quantized_decomposed|torchvision|onnx|onnx_symbolic)\.\w+\.\w+"
    rf"|torch\.ops\.higher_order\.({_HIGHER_ORDER})"
    r"|_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|abs|eq|ne|[lg][te]|and_|or_|not_|xor|[lr]shift)"
    r"|math\.(ceil|floor|trunc)|builtins\.round|torch\._?sym_[a-z0-9]+",
    re.ASCII,
)
_REACHES_OUTSIDE = re.compile(r"\.(from_file|save|_print|warn)\.")
_PYTHON_INSIDES = re.compile(r"\.__(?!i?(and|or|xor|[lr]shift)__\.)")
_SYMPY_CALLS = """
    Symbol Integer Float Rational Add Mul Pow Max Min Abs floor ceiling And Or Not Piecewise ExprCondPair
    Equality Unequality GreaterThan LessThan StrictGreaterThan StrictLessThan Eq Ne Ge Le Gt Lt
    FloorDiv CleanDiv CeilDiv Mod PythonMod ModularIndexing Where LShift RShift PowByNatural FloatPow FloatTrueDiv
    IntTrueDiv CeilToInt FloorToInt TruncToInt TruncToFloat RoundToInt RoundDecimal ToFloat Identity
    IsNonOverlappingAndDenseIndicator
"""
_SYMPY_FUNCTION = re.compile("|".join([*_SYMPY_CALLS.split(), r"(OpaqueUnaryFn|BitwiseFn)_[a-z0-9_]+"]))
_SYMBOL = re.compile(r"[a-z]{1,3}\d+|true|false|oo|int_oo")
_DECIMAL = re.compile(r"-?\d+\.?\d*(e[-+]?\d+)?")
_CONTAINERS = (None, "builtins.tuple", "builtins.list", "builtins.dict", "collections.OrderedDict")


class CarriesCode(Exception):
    """Its argument says which part of the file could run code."""


def inert_program(program: dict[str, Any]) -> dict[str, Any]:
    """The program without the code that a compile has no use for. Raises CarriesCode if any is left."""
    program = program | {"guards_code": []}  # Python expressions that check the inputs of a call
    for entry in program["graph_module"]["module_call_graph"]:
        for key in ("in_spec", "out_spec") if entry.get("signature") else ():
            protocol, tree = json.loads(entry["signature"][key])
            entry["signature"][key] = json.dumps([protocol, _plain_tree(tree)])
    check_strings(program)
    return program


def check_strings(document: Any) -> None:
    for path, text in _strings(document, ()):
        if not _is_inert(path, text):
            raise CarriesCode(f"its {path[-1]} {text[:80]!r} is not what an ordinary export holds")


def _strings(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each with the keys that lead to it. A key is given as a string too."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (*path, "key"), key
            yield from _strings(item, (*path, key))


def _is_inert(path: tuple[str, ...], text: str) -> bool:
    key = path[-1]
    if "expr_str" in path:
        return _is_arithmetic(text)
    if key in ("target", "as_operator"):
        return (
            bool(_OPERATOR.fullmatch(text)) and not _REACHES_OUTSIDE.search(text) and not _PYTHON_INSIDES.search(text)
        )
    if key in _NAMES:
        return bool(_IDENTIFIER.fullmatch(text))
    if path[-2:-1] == ("metadata",) or key in ("in_spec", "out_spec"):  # only parsed
        return True
    if key in ("as_string", "as_strings"):  # PyTorch quotes an op's arguments properly
        return "nodes" in path or bool(_QUOTABLE.fullmatch(text))
    if key.endswith(("_name", "fqn")) or path == ("config", "key"):  # of a module or a weight
        return bool(_QUOTABLE.fullmatch(text))
    return bool(_PLAIN.fullmatch(text))


def _is_arithmetic(text: str) -> bool:
    """Sympy reads an expression with `eval`, and then any string that one of its functions is given."""

    def sound(node: ast.expr) -> bool:
        match node:
            case ast.Constant(value=int() | float()):
                return True
            case ast.Name(id=name):
                return bool(_SYMBOL.fullmatch(name))
            case ast.UnaryOp(operand=operand):
                return sound(operand)
            case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
                return sound(left) and sound(right)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords) if _SYMPY_FUNCTION.fullmatch(name):
                match name, arguments:
                    case "Symbol" | "Float", [ast.Constant(value=str(word))]:
                        given = bool((_SYMBOL if name == "Symbol" else _DECIMAL).fullmatch(word))
                    case _:
                        given = all(map(sound, arguments))
                return given and all(each.arg and sound(each.value) for each in keywords)
        return False

    try:  # with these characters alone, Sympy's tokenizer sees what Python's does
        return bool(re.fullmatch(r"[\w ()',.=<>!+*/%&|~-]+", text, re.ASCII)) and sound(
            ast.parse(text, mode="eval").body
        )
    except SyntaxError:
        return False


def _plain_tree(tree: dict[str, Any]) -> dict[str, Any]:
    """How inputs or outputs are nested, which a compile flattens. Other containers import a module that they name."""
    plain = {"type": "builtins.tuple", "context": "null", "children_spec": [*map(_plain_tree, tree["children_spec"])]}
    if tree["type"] is None:
        return plain | {"type": None, "context": None}
    if tree["type"] == "builtins.dict":
        keys = json.loads(tree["context"])
        if all(isinstance(key, str) and _PLAIN.fullmatch(key) for key in keys):
            return plain | {"type": "builtins.dict", "context": json.dumps(list(keys))}
    return plain


def takes_objects(program: dict[str, Any]) -> bool:
    """Whether its inputs come in classes of the user's, such as named tuples."""

    def custom(tree: dict[str, Any]) -> bool:
        return tree["type"] not in _CONTAINERS or any(map(custom, tree["children_spec"]))

    return custom(json.loads(program["graph_module"]["module_call_graph"][0]["signature"]["in_spec"])[1])
