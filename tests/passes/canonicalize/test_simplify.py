from tests.models import model
from tests.passes.harness import check


def test_chains_merge_and_what_changes_nothing_goes():
    source = model(
        """g (float[2,12] x) => (float[4,6] y) {
            a = Reshape(x, cube)  b = Reshape(a, table)  m = Transpose<perm=[0,1]>(b)  y = Tanh(m)
        }""",
        cube=[2, 3, 4],
        table=[4, 6],
    )
    check("simplify", source, "t0 = Reshape(x, c)\ny = Tanh(t0)")
