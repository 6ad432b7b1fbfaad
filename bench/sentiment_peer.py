"""The model of examples/sentiment.c in stock PyTorch, with the same split and vocabulary.

python bench/sentiment_peer.py [--seed N] [--device cuda] FILE...
"""

import argparse
import re
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

EMBEDDING, HIDDEN, BATCH, PASSES, MOST_WORDS = 100, 64, 32, 4, 64
Example = tuple[Tensor, float]


class Classifier(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, EMBEDDING)
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        self.lstm = nn.LSTM(EMBEDDING, HIDDEN, bidirectional=True, batch_first=True)
        self.head = nn.Linear(2 * HIDDEN, 1)

    def forward(self, batch: list[Example]) -> Tensor:
        device = self.head.weight.device
        words = pad_sequence([words for words, _ in batch], batch_first=True).to(device)
        lengths = torch.tensor([len(words) for words, _ in batch])
        packed = pack_padded_sequence(self.embedding(words), lengths, True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        counts = lengths.to(device)[:, None]
        real = torch.arange(words.shape[1], device=device) < counts
        mixed = nn.functional.scaled_dot_product_attention(states, states, states, real[:, None])
        return self.head((mixed * real[..., None]).sum(1) / counts)[:, 0]


def read(paths: list[Path]) -> tuple[list[Example], list[Example], int]:
    """The examples for training, those held out, and the size of the vocabulary."""
    lines = [line for path in paths for line in path.read_bytes().splitlines() if line.strip()]
    numbers = {b"": 0}
    parts: tuple[list[Example], list[Example]] = ([], [])
    for is_held_out in (False, True):
        for number, line in enumerate(lines, 1):
            if (number % 5 == 0) != is_held_out:
                continue
            sentence, _, label = line.rstrip().rpartition(b"\t")
            words = re.findall(rb"[\x80-\xff'0-9a-z]+", sentence.lower())[:MOST_WORDS] or [b""]
            for word in [] if is_held_out else words:
                numbers.setdefault(word, len(numbers))
            indices = torch.tensor([numbers.get(word, 0) for word in words])
            parts[is_held_out].append((indices, float(label)))
    return *parts, len(numbers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    training, held_out, words = read(options.files)
    print(f"Training on {len(training)} sentences with {words - 1} different words")
    torch.manual_seed(options.seed)
    model = Classifier(words).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)

    start = time.perf_counter()
    for number in range(1, PASSES + 1):
        for chosen in torch.randperm(len(training)).split(BATCH):
            batch = [training[i] for i in chosen.tolist()]
            labels = torch.tensor([label for _, label in batch], device=options.device)
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(model(batch), labels).backward()
            optimizer.step()
        with torch.no_grad():
            logits = [model(held_out[i : i + BATCH]) for i in range(0, len(held_out), BATCH)]
        hits = (torch.cat(logits).cpu() > 0) == torch.tensor([label for _, label in held_out])
        print(f"pass {number}: held-out accuracy {hits.float().mean():.1%}")
    print(f"{time.perf_counter() - start:.2f} seconds")


if __name__ == "__main__":
    main()
