import importlib
import importlib.util
import os

import pytest

os.environ["ANYRNN_LOG"] = "1"  # read at the first call
PACKAGES = [name for name in ("keras", "tf_keras") if importlib.util.find_spec(name)]


@pytest.fixture(scope="session", autouse=True)
def plugged_in():
    importlib.import_module("anyrnn.tensorflow")


@pytest.fixture
def calls(capfd):
    """Gives the lines that the library has logged since it was last asked."""
    return lambda: [x for x in capfd.readouterr().err.splitlines() if x.startswith("anyrnn:")]


@pytest.fixture(
    params=[PACKAGES[0], *(pytest.param(name, marks=pytest.mark.slow) for name in PACKAGES[1:])]
)
def keras(request):
    package = importlib.import_module(request.param)
    package.utils.set_random_seed(0)
    return package


@pytest.fixture
def keras2():
    """tf_keras, or the keras of TensorFlow 2.10."""
    package = importlib.import_module(PACKAGES[-1])
    package.utils.set_random_seed(0)
    return package
