import os

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def gpu():
    """Strict float32, and torch.nn without cuDNN, which lacks second derivatives."""
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA GPU")
    with torch.backends.cudnn.flags(enabled=False, allow_tf32=False):
        yield


@pytest.fixture(params=["cpu", "cuda"])
def device_name(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def device(device_name):
    """The test's tensors and modules are made there."""
    torch.set_default_device(None if device_name == "cpu" else device_name)
    yield device_name
    torch.set_default_device(None)


@pytest.fixture
def calls(monkeypatch, capfd):
    """Gives anyrnn's log since it was last asked: the proof that a node ran there."""
    monkeypatch.setenv("ANYRNN_LOG", "1")
    return lambda: [line for line in capfd.readouterr().err.splitlines() if "anyrnn: " in line]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """ANYRNN_SCHEDULES forces some schedules, and not every case fits them."""
    try:
        return (yield)
    except Exception as failure:
        cause = failure if os.environ.get("ANYRNN_SCHEDULES") else None
        while cause is not None:
            if isinstance(cause, NotImplementedError) and "fits none of the schedules" in str(
                cause
            ):
                pytest.skip(str(cause))
            cause = cause.__context__
        raise
