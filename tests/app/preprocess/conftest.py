import numpy as np
import pytest


@pytest.fixture(scope="session")
def noise():
    """Makes a picture in which a slip of one pixel or one channel shows."""
    return lambda *shape: np.random.default_rng(sum(shape)).integers(0, 256, shape, np.uint8)
