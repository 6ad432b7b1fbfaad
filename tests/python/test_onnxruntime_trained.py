"""The ONNX Runtime provider on trained speech models, against the stock one."""

import os
import wave
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from anyrnn.onnxruntime import InferenceSession
from onnx_sessions import STOCK, assert_close, options


def trained(*path):
    folder = os.environ.get("ANYRNN_TEST_DATA")
    if not folder or not Path(folder, *path).exists():
        pytest.skip(f"ANYRNN_TEST_DATA names no folder with {'/'.join(path)}")
    return Path(folder, *path)


def speech():
    with wave.open(str(trained("silero-vad", "test.wav"))) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)


def follow(kind, path, frames, names, state, **fixed):
    """Each frame's result, with the state carried from one to the next."""
    session, results = kind(path, options(), STOCK), []
    for frame in frames:
        result, state = session.run(None, dict(zip(names, (frame, state), strict=True)) | fixed)
        results.append(result)
    return np.stack(results)


@pytest.mark.parametrize(
    ("file", "rate", "batch"),
    [
        ("silero_vad.onnx", 16000, 1),
        ("silero_vad.onnx", 8000, 1),
        ("silero_vad.onnx", 16000, 3),
        ("silero_vad_openvino_16k.onnx", 16000, 1),
    ],
)
def test_silero_vad(calls, file, rate, batch):
    path, hop = trained("silero-vad", file), 512 * rate // 16000
    sound = speech()[:: 16000 // rate].reshape(batch, -1)
    frames = [sound[:, at - hop // 8 : at + hop] for at in range(hop, sound.shape[1] - hop, hop)]
    fixed = {"sr": np.array(rate)} if file == "silero_vad.onnx" else {}
    got, wanted = (
        follow(kind, path, frames, ["input", "state"], np.zeros((2, batch, 128), "f"), **fixed)
        for kind in (InferenceSession, onnxruntime.InferenceSession)
    )
    assert [" frozen " in line for line in calls()] == [True] * len(frames)
    assert wanted.min() < 0.05
    assert wanted.max() > 0.95
    assert_close([got], [wanted])


def test_dtln(calls):
    path, sound = trained("dtln", "model_1.onnx"), speech()[:160000]
    windows = np.lib.stride_tricks.sliding_window_view(sound, 512)[::128]
    frames = abs(np.fft.rfft(windows)).astype(np.float32).reshape(-1, 1, 1, 257)
    got, wanted = (
        follow(kind, path, frames, ["input_2", "input_3"], np.zeros((1, 2, 128, 2), "f"))
        for kind in (InferenceSession, onnxruntime.InferenceSession)
    )
    assert len(calls()) == 2 * len(frames)
    assert_close([got], [wanted])
