"""Whatever a user types is either understood or a usage error."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from qcompiler.ir.importer import import_graph
from qcompiler.options.config import read_config
from qcompiler.options.selectors import SourceIndex
from qcompiler.options.table import SPECS, Options, parse_options
from qcompiler.support.errors import UsageError
from tests.models import model

seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)
INDEX = SourceIndex(import_graph(model("g (float[2] x) => (float[2] y) { a = Relu(x) y = Add(a, x) }").graph))


def text_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=8).map("".join)


SELECTORS = text_of("re:", "op:", "module:", "from:", "after:", "until:", "between:", "..", "Relu", *"ayx*?[](){}+\\-!")
WORDS = text_of("-1", "2.5", "1e999", "nan", "true", "9" * 20, *"x=,[]()10²٣. \0")
VALUES = st.recursive(
    WORDS | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


@seeded
@given(SELECTORS)
def test_a_selector_names_source_nodes(selector):
    with suppress(UsageError):
        assert set() < INDEX.select(selector) <= set(INDEX.origins)


@seeded
@given(WORDS)
def test_a_shape_is_whole_numbers(text):
    with suppress(UsageError):
        assert all(
            type(size) is int and size >= 0 for _, sizes in parse_options({"shape": text}).shape for size in sizes
        )


@seeded
@given(st.text(min_size=1).filter(lambda name: name == name.strip()), st.lists(st.integers(0, 10**6), max_size=5))
def test_a_shape_is_read_as_written(name, sizes):
    assert parse_options({"shape": f"{name}={','.join(map(str, sizes))}"}).shape == ((name, tuple(sizes)),)


@seeded
@given(st.binary(max_size=30) | st.builds("{} = {}".format, st.sampled_from([*SPECS, "version"]), VALUES.map(as_toml)))
def test_a_config_file_gives_options(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with suppress(UsageError):
        assert isinstance(parse_options(read_config(path)), Options)
