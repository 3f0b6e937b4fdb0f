"""A PyTorch job on gloo, with a heartbeat in each rank, in which rank 1 misbehaves at step 3.

usage: torchrun --standalone --nproc-per-node 3 train.py MODE [SECONDS]

Hangs: stuck, nagging, loader. Healthy, with a quiet phase of SECONDS: compile, evaluate, straggle, restart.
"""

import datetime
import os
import subprocess
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

MODE = sys.argv[1]
SECONDS = float(sys.argv[2]) if len(sys.argv) > 2 else 0.0
RANK = int(os.environ["RANK"])
# The compiler works this out, and gives up at its limit of operations or when it is ended.
SLOW_SOURCE = "constexpr long f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); } static_assert(f(90));"


class Samples(Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return 6

    def __getitem__(self, index: int) -> torch.Tensor:
        if MODE == "loader" and RANK == 1 and index == 3:
            threading.Event().wait()  # <- here: loader
        return torch.full((8,), float(index))


def heartbeat(store: dist.Store) -> None:
    while True:
        print(f"rank {RANK} is alive", flush=True)
        store.set(f"alive/{RANK}", str(time.time()))
        time.sleep(0.2)


def await_checkpoint() -> None:
    threading.Event().wait()  # <- here: stuck


def await_shard() -> None:
    while not os.path.exists("shard.ready"):
        print("waiting for the shard", flush=True)
        time.sleep(0.2)  # <- here: nagging


def compile_kernels() -> None:
    limits = ["-fconstexpr-ops-limit=999999999999", "-fconstexpr-cache-depth=0"]
    command = ["timeout", str(SECONDS), "g++", *limits, "-fsyntax-only", "-xc++", "-"]
    subprocess.run(command, input=SLOW_SOURCE, text=True, check=False)


def evaluate() -> None:
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        score = sum(float(torch.rand(64, 64).square().sum()) for _ in range(500))
        print(f"score {score:.0f}", flush=True)


def straggle() -> None:
    """Silent steps, in each of which the other ranks wait for rank 1."""
    for _ in range(int(SECONDS / 0.8)):
        time.sleep(0.8 if RANK == 1 else 0)
        dist.barrier()


def fail_once() -> None:
    if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        os._exit(1)


def main() -> None:
    # The launcher's store outlives a restart, with the addresses of the ranks before it.
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    shared = dist.TCPStore(address, port, timeout=datetime.timedelta(minutes=5))
    store = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], shared)
    dist.init_process_group("gloo", store=store, rank=RANK, world_size=int(os.environ["WORLD_SIZE"]))
    model = torch.nn.Linear(8, 1)
    batches = iter(DataLoader(Samples(), num_workers=2))
    if MODE != "straggle":
        threading.Thread(target=heartbeat, args=(store,), daemon=True).start()
    faults = {
        "stuck": await_checkpoint,
        "nagging": await_shard,
        "compile": compile_kernels,
        "evaluate": evaluate,
        "restart": fail_once,
    }
    for step, batch in enumerate(batches):
        if step == 3 and MODE == "straggle":
            straggle()
        if step == 3 and RANK == 1 and MODE in faults:
            faults[MODE]()
        model(batch).sum().backward()
        dist.all_reduce(model.weight.grad)
    dist.barrier()
    print("done", flush=True)
    # The heartbeat may be inside PyTorch, which aborts if the interpreter shuts down around it.
    os._exit(0)


if __name__ == "__main__":
    main()
