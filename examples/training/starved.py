"""Trains a classifier of texts, whose batches a slow worker makes. See docs/idle.md."""

import difflib
import random
import string

import torch
from torch import nn
from torch.utils.data import DataLoader

WORDS = ["".join(random.choices(string.ascii_lowercase, k=8)) for _ in range(1500)]
CLASSES = 4


def spell_check(word: str) -> int:
    """The number of the known word that is most like this one."""
    return WORDS.index(difflib.get_close_matches(word, WORDS, n=1)[0])


def collate(texts: list[list[str]]) -> tuple[torch.Tensor, torch.Tensor]:
    tokens = torch.tensor([[spell_check(word) for word in text] for text in texts])
    return tokens, tokens[:, 0] % CLASSES


def main() -> None:
    torch.set_num_threads(1)
    texts = [random.choices(WORDS, k=4) for _ in range(640)]
    loader = DataLoader(texts, batch_size=8, collate_fn=collate, num_workers=1)
    model = nn.Sequential(nn.EmbeddingBag(len(WORDS), 256), nn.Linear(256, CLASSES))
    optimizer = torch.optim.Adam(model.parameters())
    for tokens, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tokens), labels).backward()
        optimizer.step()


if __name__ == "__main__":
    main()
