"""Batches of sequences of different lengths."""

from collections.abc import Iterable

from torch import Tensor

from ..._subset import module_getattr

__getattr__ = module_getattr(__name__)


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    sequences = list(sequences)
    if not sequences or padding_side not in ("left", "right"):
        raise RuntimeError("pad_sequence() needs some sequences, and a side of 'left' or 'right'")
    longest = max(len(sequence) for sequence in sequences)
    sizes = (len(sequences), longest) if batch_first else (longest, len(sequences))
    batch = sequences[0].new_full((*sizes, *sequences[0].shape[1:]), padding_value)
    for index, sequence in enumerate(sequences):
        start = longest - len(sequence) if padding_side == "left" else 0
        batch.select(0 if batch_first else 1, index).narrow(0, start, len(sequence)).copy_(sequence)
    return batch
