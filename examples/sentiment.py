"""Trains one text classifier twice, on torch.nn and converted, and times whole training steps.

    python examples/sentiment.py FILE...

Each line of a file is a sentence, a tab, and 0 or 1.
"""

import copy
import statistics
import sys
import time
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

import anyrnn.torch
from sentiment_text import read

Batch = tuple[Tensor, Tensor, Tensor]  # words [steps, batch], lengths, labels


class Classifier(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, 100)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.lstm = nn.LSTM(100, 64, bidirectional=True)
        self.head = nn.Linear(128, 1)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(self.embedding(words), lengths, enforce_sorted=False)
        _, (h, _) = self.lstm(packed)
        return self.head(torch.cat([h[0], h[1]], 1))[:, 0]


@dataclass
class Trainer:
    name: str
    model: nn.Module
    seconds: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.optimizer = torch.optim.Adam(self.model.parameters(), 3e-3, fused=True)

    def train(self, batches: list[Batch]) -> None:
        for words, lengths, labels in batches:
            start = time.perf_counter()
            loss = nn.functional.binary_cross_entropy_with_logits(
                self.model(words, lengths), labels
            )
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.seconds.append(time.perf_counter() - start)

    def report(self, held_out: Batch) -> None:
        words, lengths, labels = held_out
        with torch.no_grad():
            accuracy = ((self.model(words, lengths) > 0) == labels).float().mean()
        step = statistics.median(self.seconds) * 1e3
        print(f"{self.name}: {step:.1f} ms a step, held-out accuracy {accuracy:.1%}")


def as_batch(examples: list[tuple[Tensor, float]]) -> Batch:
    sentences = [sentence for sentence, _ in examples]
    labels = torch.tensor([label for _, label in examples])
    return pad_sequence(sentences), torch.tensor([len(each) for each in sentences]), labels


def main() -> None:
    sentences, words = read(sys.argv[1:])
    examples = [(torch.tensor(indices), label) for indices, label in sentences]
    if len(examples) < 10:
        sys.exit(f"{len(examples)} sentences, expected files with at least 10\n{__doc__}")
    torch.manual_seed(0)
    examples = [examples[i] for i in torch.randperm(len(examples))]
    split = len(examples) // 5
    batches = [as_batch(examples[i : i + 32]) for i in range(split, len(examples), 32)]

    stock = Classifier(words)
    converted = anyrnn.torch.convert(copy.deepcopy(stock))
    trainers = [Trainer("torch.nn", stock), Trainer("anyrnn", converted)]
    for _ in range(4):
        for trainer in trainers:
            trainer.train(batches)
    for trainer in trainers:
        trainer.report(as_batch(examples[:split]))


if __name__ == "__main__":
    main()
