import zlib

import numpy as np
import pytest

from tests.kernels.checkout import make_importable

make_importable()

from tests.kernels.shim import gpu, shim  # noqa: E402, F401


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=["host", "gpu"])
def place(request):
    """Puts an array on the host in one run of the test, and on the GPU in another."""
    return np.asarray if request.param == "host" else request.getfixturevalue("gpu").asarray
