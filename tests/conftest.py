import atexit
import os
import tempfile
import warnings

import jax
import matplotlib
import pytest
from hypothesis import settings

# Never the user's own cache. The workers of one test run inherit this one, and share it.
if "JAXELM_CACHE" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory()
    atexit.register(_CACHE.cleanup)
    os.environ["JAXELM_CACHE"] = _CACHE.name
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """ArviZ writes a file when it is first imported on a day, and workers would race for that."""
    with warnings.catch_warnings(action="ignore"):
        import arviz  # noqa: F401


@pytest.fixture(autouse=True, scope="module")
def without_proofs(request):
    """A proof would spare the searches most of these small energies, and so leave them untested."""
    from jaxelm.engine.search.continuous import proving

    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("proofs"):
            patch.setattr(proving, "MOST_DIMENSIONS", 0)
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def with_pymc():
    """Its JAX backend turns on 64-bit mode for good."""
    mode = jax.config.jax_enable_x64
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link")
        yield
    jax.config.update("jax_enable_x64", mode)
