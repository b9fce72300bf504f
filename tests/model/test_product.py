import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hcbi.model.fused.product import multiply

SIZES = st.integers(1, 70)


@settings(derandomize=True, deadline=None)
@given(SIZES, SIZES, SIZES)
def test_tiles_give_the_product_and_write_nothing_beside_it(rows, depth, columns):
    rng = np.random.default_rng(0)
    a, b = rng.random((rows, depth), "f4"), rng.random((depth, columns), "f4")
    out = np.full((3, rows, columns), -1, "f4")
    multiply(a, b, out[1])
    np.testing.assert_allclose(out[1], a.astype(float) @ b, rtol=1e-5)
    assert (out[::2] == -1).all()
