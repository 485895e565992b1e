"""Fetches samples and stacks them into batches."""

import copy
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .dataset import IterableDataset, Subset, TensorDataset
from .sampler import BatchSampler, RandomSampler, SequentialSampler


def get_worker_info() -> None:
    """Loading happens in the calling process, which is no worker."""


def _is_numpy(value: object) -> bool:
    return type(value).__module__ == "numpy" and not isinstance(value, (str, bytes))


def _rebuilt(model: Any, parts: Any) -> Any:
    """`parts`, in a container of the same kind as `model`. A plain tuple becomes a list."""
    if isinstance(model, MutableMapping):
        result = copy.copy(model)
        result.update(parts)
        return result
    return model._make(parts) if hasattr(model, "_make") else parts


def default_convert(data: Any) -> Any:
    if _is_numpy(data):
        return torch.as_tensor(data)
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: default_convert(item) for key, item in data.items()})
    if isinstance(data, (list, tuple)):
        return _rebuilt(data, [default_convert(item) for item in data])
    return data


def default_collate(batch: Sequence[Any]) -> Any:
    first = batch[0]
    if isinstance(first, Tensor):
        return torch.stack(list(batch))
    if _is_numpy(first):
        return torch.stack([torch.as_tensor(sample) for sample in batch])
    if isinstance(first, (int, float)):
        return torch.tensor(batch, dtype=torch.float64 if isinstance(first, float) else None)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: default_collate([s[key] for s in batch]) for key in first})
    if not isinstance(first, Sequence):
        raise TypeError(f"a batch cannot be made of {type(first).__name__}: pass a collate_fn")
    if any(len(sample) != len(first) for sample in batch):
        raise RuntimeError("the samples in a batch have different lengths")
    return _rebuilt(first, [default_collate(column) for column in zip(*batch, strict=True)])


class DataLoader[T]:
    """Takes PyTorch's options for workers and pinned memory, which change no batch."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        if is_stream + bool(shuffle) + (sampler is not None) + (batch_sampler is not None) > 1:
            raise ValueError(
                "shuffle, sampler, batch_sampler and IterableDataset exclude each other"
            )
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler excludes batch_size and drop_last")
        if batch_size is None and drop_last:
            raise ValueError("drop_last needs a batch_size")
        if num_workers < 0:
            raise ValueError(f"num_workers cannot be negative, but is {num_workers}")
        if shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = dataset if is_stream else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        self.num_workers, self.pin_memory = num_workers, pin_memory
        usual = default_convert if batch_sampler is None else default_collate
        self.collate_fn = usual if collate_fn is None else collate_fn

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def _batch(self, dataset: Any, indices: Any) -> Any:
        if type(dataset) is Subset:
            return self._batch(dataset.dataset, [dataset.indices[index] for index in indices])
        is_table = type(dataset) is TensorDataset and self.collate_fn is default_collate
        if is_table and {type(index) for index in indices} == {int}:
            rows = torch.tensor(list(indices))  # one gather, not one a sample
            return [tensor[rows].contiguous() for tensor in dataset.tensors]
        if hasattr(dataset, "__getitems__"):
            return self.collate_fn(dataset.__getitems__(indices))
        return self.collate_fn([dataset[index] for index in indices])

    def __iter__(self) -> Iterator[Any]:
        return _Epoch(self)

    def _batches(self) -> Iterator[Any]:
        dataset, batches = self.dataset, self.batch_sampler
        if isinstance(dataset, IterableDataset):
            return map(self.collate_fn, dataset if batches is None else batches)
        if batches is None:
            return (self.collate_fn(dataset[index]) for index in self.sampler)
        return (self._batch(dataset, indices) for indices in batches)


class _Epoch(Iterator[Any]):
    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._batches = loader, loader._batches()

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)
