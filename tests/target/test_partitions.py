import itertools
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pytest

from qcompiler.ir import Node, Tensor
from qcompiler.target.partitions import cut


def drawn(seed, count=7):
    rng, nodes = np.random.default_rng(seed), []
    for number in range(count):
        inputs = [node.output for node in nodes if rng.random() < 0.35]
        nodes.append(Node("Sum", str(number), inputs, [Tensor(str(number))], {}))
    return nodes, {node for node in nodes if rng.random() < 0.4}


def fewest_by_search(nodes, on_host):
    device = [node for node in nodes if node not in on_host]
    for count in range(len(device) + 1):
        for labels in itertools.product(range(count), repeat=len(device)):
            part = {node: node for node in on_host} | dict(zip(device, labels))
            waits = {}
            for node in nodes:
                waits.setdefault(part[node], set()).update({part[t.producer] for t in node.inputs} - {part[node]})
            try:
                TopologicalSorter(waits).prepare()
            except CycleError:
                continue
            return count


@pytest.mark.parametrize("seed", range(40))
def test_the_runs_are_in_order_on_one_side_each_and_as_few_as_any_cut_has(seed):
    nodes, on_host = drawn(seed)
    runs = cut(nodes, on_host)
    order = [node for run in runs for node in run]
    assert len(order) == len(nodes) == len(set(order))
    assert all(order.index(tensor.producer) < at for at, node in enumerate(order) for tensor in node.inputs)
    assert all(len({node in on_host for node in run}) == 1 for run in runs)
    assert sum(run[0] not in on_host for run in runs) == fewest_by_search(nodes, on_host)
