"""Training in several processes. Without a process group there is one rank, and nothing is sent."""

from collections.abc import Iterable

import torch
from torch import Tensor, distributed


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


@torch.no_grad()
def copy_from_first(tensors: Iterable[Tensor]) -> None:
    """Gives every rank the values that rank 0 has."""
    for tensor in tensors if count() > 1 else ():
        distributed.broadcast(tensor.data, 0)


@torch.no_grad()
def average(tensors: list[Tensor]) -> None:
    """Replaces each by its mean over the ranks, in one message."""
    if count() == 1:
        return
    flat = tensors[0] if len(tensors) == 1 else torch.cat([tensor.flatten() for tensor in tensors])
    distributed.all_reduce(flat)
    flat /= count()
    if len(tensors) > 1:
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))


def summed(values: Tensor) -> Tensor:
    """The sum over the ranks. Its gradient is scaled so that averaging the ranks' gradients gives the true one."""
    if count() == 1:
        return values
    total = values.detach().clone()
    distributed.all_reduce(total)
    return total + count() * (values - values.detach())


def gathered(values: Tensor) -> Tensor:
    """Every rank's values, joined along the first dimension in the order of the ranks."""
    if count() == 1:
        return values
    parts = [torch.empty_like(values, memory_format=torch.contiguous_format) for _ in range(count())]
    distributed.all_gather(parts, values.contiguous())
    return torch.cat(parts)
