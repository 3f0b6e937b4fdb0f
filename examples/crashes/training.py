"""Rank 1 of a PyTorch job raises an exception, and the others lose their connection to it."""

import torch
import torch.distributed as dist


def load_batch(step: int) -> torch.Tensor:
    if step == 5 and dist.get_rank() == 1:
        raise ValueError("the shard is empty")  # <- here
    return torch.ones(4)


dist.init_process_group("gloo")
for step in range(10):
    dist.all_reduce(load_batch(step))
dist.destroy_process_group()
