import platformdirs
import pytest


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    """Keeps the tests out of the user's cache folder."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(platformdirs, "user_cache_path", lambda name: folder)
        yield folder
