import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qcompiler.quantization.min_cut import SINK, SOURCE, Network

VERTICES = st.sampled_from([SOURCE, SINK, *"abcde"])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.tuples(VERTICES, VERTICES, st.floats(0.1, 10)), max_size=25))
def test_no_cut_is_cheaper(arcs):
    def price(side):
        return sum(capacity for tail, head, capacity in arcs if tail in side and head not in side)

    network = Network()
    for arc in arcs:
        network.add(*arc)
    sides = ({SOURCE, *chosen} for count in range(6) for chosen in itertools.combinations("abcde", count))
    assert price(network.source_side()) == pytest.approx(min(map(price, sides)))
