"""Writes flight-recorder dumps of three jobs on gloo, into the folders healthy, missing and mismatch.

usage: TORCH_FR_BUFFER_SIZE=100 torchrun --standalone --nproc-per-node 3 recorded.py

NCCL's watchdog writes such dumps by itself. With gloo the program must.
"""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d


def dump(folder: str, store: dist.Store) -> None:
    """Writes this rank's dump in both forms, and waits until every rank has."""
    for name, data in [("pickle", c10d._dump_fr_trace()), ("json", c10d._dump_fr_trace_json())]:
        path = Path(folder, name, f"trace_{dist.get_rank()}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    store.set(f"{folder}/{dist.get_rank()}", "")
    store.wait([f"{folder}/{rank}" for rank in range(dist.get_world_size())])


def average_gradients() -> object:
    return dist.all_reduce(torch.ones(4), async_op=True)


def share_weights() -> object:
    return dist.broadcast(torch.ones(4), 0, async_op=True)  # <- here


def main() -> None:
    dist.init_process_group("gloo")
    store = dist.distributed_c10d._get_default_store()
    pair = dist.new_group([0, 1])
    for _ in range(3):
        dist.all_reduce(torch.ones(4))
        if dist.get_rank() < 2:
            dist.all_reduce(torch.ones(2), group=pair)
    dump("healthy", store)
    pending = [average_gradients()] if dist.get_rank() != 1 else []
    dump("missing", store)
    pending += [share_weights()] if dist.get_rank() == 1 else []
    dump("mismatch", store)
    # Those collectives will never complete.
    os._exit(0)


if __name__ == "__main__":
    main()
