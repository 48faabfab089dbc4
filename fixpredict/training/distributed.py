"""Data-parallel training under torchrun. Without torchrun, every function acts on the one process."""

import atexit
import os

import torch
from torch import Tensor, distributed


def get_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def get_process_slice() -> slice:
    """Return this process's part of a batch."""
    return slice(get_rank(), None, distributed.get_world_size() if distributed.is_initialized() else 1)


def join_process_group(device: torch.device) -> torch.device:
    """Join the process group that torchrun describes in the environment, and return this process's device."""
    if "LOCAL_RANK" not in os.environ:
        return device
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return device


def broadcast_value[Value](value: Value) -> Value:
    """Return rank 0's `value` in every process, once rank 0 has reached this call."""
    values = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(values)
    return values[0]


def sum_gradients(parameters: list[Tensor]) -> None:
    """Sum the gradients over all processes. A missing gradient counts as zero, also in a single process."""
    for parameter in parameters:
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
    if distributed.is_initialized():
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        distributed.all_reduce(total := torch.cat([gradient.flatten() for gradient in gradients]))
        for gradient, part in zip(gradients, total.split([gradient.numel() for gradient in gradients]), strict=True):
            gradient.copy_(part.view(gradient.shape))
