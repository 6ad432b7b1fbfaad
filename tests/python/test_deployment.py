"""Other processes and other runtimes."""

import os
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import anyrnn.torch as ours
from compare import assert_near

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done


class Encoded(torch.utils.data.Dataset):
    def __init__(self):
        self.layer, self.inputs = ours.GRU(64, 64), torch.randn(4, 30, 16, 64)

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        with torch.no_grad():
            return self.layer(self.inputs[index])[0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:This DataLoader")
def test_in_forked_data_loader_workers():
    data = Encoded()
    expected = [data[index] for index in range(4)]  # the parent's threads have now run
    loader = torch.utils.data.DataLoader(
        data, None, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert all(torch.equal(a, b) for a, b in zip(loader, expected, strict=True))


THREADS = """
import os, torch, anyrnn.torch
torch.set_num_threads(2)
torch.ones(1 << 20).exp()
layer, x = anyrnn.torch.GRU(64, 64), torch.randn(30, 16, 64)
before = len(os.listdir("/proc/self/task"))
with torch.no_grad():
    y = layer(x)[0].numpy()
    assert len(os.listdir("/proc/self/task")) == before
    if os.fork() == 0:
        os._exit(int((layer(x)[0].numpy() != y).any()))
    assert os.wait()[1] == 0
    torch.set_num_threads(1)
    layer(x)
"""


@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2,
    reason="counts Linux threads on 2 processors",
)
def test_borrows_torchs_threads_except_in_a_forked_child():
    log = run_python("-c", THREADS, ANYRNN_LOG="1").stderr
    lines = [line for line in log.splitlines() if line.startswith("anyrnn: cpu gru")]
    assert ["threads=2" in line for line in lines] == [True, True, False]


def test_two_distributed_ranks_equal_one_process(tmp_path):
    for ranks in (1, 2):
        launch = [
            "-m",
            "torch.distributed.run",
            "--nproc-per-node",
            ranks,
            "--standalone",
            "--local-addr",
            "127.0.0.1",
        ]
        run_python(
            *launch, EXAMPLES / "distributed.py", tmp_path / f"{ranks}.pt", GLOO_SOCKET_IFNAME="lo"
        )
    one, two = (torch.load(tmp_path / f"{ranks}.pt") for ranks in (1, 2))
    assert any("recurrent.cell" in name for name in one)
    for name in one:
        assert_near(two[name], one[name], 1e-5)


def test_the_sentiment_example_learns(tmp_path):
    words = [("awful", 0), ("great", 1)]
    lines = [
        f'The "{thing}"\x85 was {word}.  \t{label}\r\n'
        for thing in range(200)
        for word, label in words
    ]
    (tmp_path / "reviews.txt").write_text("\ufeff" + "".join(lines), encoding="utf-8")
    output = run_python(EXAMPLES / "sentiment.py", tmp_path / "reviews.txt").stdout
    assert output.count("held-out accuracy 100.0%") == 2


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [nn.LSTM(3, 4, bidirectional=True), nn.GRU(8, 5, 2), nn.RNN(5, 2)]
        )

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)[0]
        return x


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_export_gives_the_standard_nodes(tmp_path, dynamo):
    model, x = Tagger().eval(), torch.randn(6, 2, 3)
    operators = []
    for swap in (ours.revert, ours.convert):
        torch.onnx.export(swap(model), (x,), tmp_path / "m.onnx", dynamo=dynamo, input_names=["x"])
        operators.append([node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node])
    assert operators[1] == operators[0]
    assert (operators[1].count("LSTM"), operators[1].count("GRU")) == (1, 2)
    other = torch.randn(6, 2, 3)
    (y,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": other.numpy()})
    assert_near(torch.tensor(y), model(other), 1e-5)
