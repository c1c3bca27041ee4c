import pytest

from tests.operators import case, reals


@pytest.mark.parametrize("resize", [case("Resize", reals(1, 2, 5, 4), [1.0, 1.0, 0.6, 1.5], mode="nearest", opset=10)])
def test_an_old_resize_rounds_each_axis_its_own_way(resize):
    resize.check()
