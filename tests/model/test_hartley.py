import numpy as np
import pytest

from hcbi.model.atmosphere import hartley


@pytest.mark.parametrize("shape", [(7,), (6, 9), (8, 5, 12)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_transform_keeps_the_convention_of_stored_checkpoints(shape, dtype):
    x = np.random.default_rng(2).normal(size=shape).astype(dtype)
    original, spectrum = x.copy(), np.fft.fftn(x.astype(float), norm="ortho")
    tolerance = 20 * np.finfo(dtype).eps
    assert hartley(x) is x
    np.testing.assert_allclose(x, spectrum.real + spectrum.imag, rtol=0, atol=tolerance)
    np.testing.assert_allclose(hartley(x), original, rtol=0, atol=tolerance)
