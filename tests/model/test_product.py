import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hcbi.model.fused.product import _multiply_abreast, _multiply_singly, multiply

SIZES = st.integers(1, 130)


@settings(derandomize=True, deadline=None)
@given(SIZES, SIZES, SIZES)
def test_tiles_give_the_product_and_write_nothing_beside_it(rows, depth, columns):
    rng = np.random.default_rng(0)
    a, b = rng.random((rows, depth), "f4"), rng.random((depth, columns), "f4")
    out = np.full((3, rows, columns), -1, "f4")
    multiply(a, b, out[1])
    np.testing.assert_allclose(out[1], a.astype(float) @ b, rtol=1e-5)
    assert (out[::2] == -1).all()


@settings(derandomize=True, deadline=None)
@given(st.integers(9, 70), SIZES, st.integers(16, 130))
def test_the_tiles_of_both_kinds_of_cpu_agree_exactly(rows, depth, columns):
    rng = np.random.default_rng(0)
    a, b = rng.random((rows, depth), "f4"), rng.random((depth, columns), "f4")
    singly, abreast = np.zeros((2, rows, columns), "f4")
    _multiply_singly(a, b, singly)
    _multiply_abreast(a, b, abreast)
    np.testing.assert_array_equal(singly, abreast)
