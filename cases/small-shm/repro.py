"""A DataLoader's worker passes each batch through /dev/shm, which Docker caps at 64 MiB.

Signature: the worker is killed by a bus error, or finds no space left on the device.
It passes outside Docker, and with --shm-size=1g.
"""

import os

import torch
from torch.utils.data import DataLoader, Dataset

DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")


class Volumes(Dataset):
    """Eight items of 25 MB."""

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.ones(2500, 2500) * index


if __name__ == "__main__":
    for batch in DataLoader(Volumes(), batch_size=8, num_workers=1, timeout=60):
        assert batch.to(DEVICE)[:, -1, -1].tolist() == list(range(8))
