import gc
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
if "PYTEST_XDIST_WORKER" in os.environ:
    # BLAS's idle threads spin, on the cores that the other workers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """What has been imported stays to the end, so the collector need not keep going over it."""
    gc.freeze()
