"""Python frames in known places. The argument names what the main thread does."""

import ctypes
import faulthandler
import itertools
import os
import signal
import sys
import threading
import time

libc = ctypes.CDLL(None)
libc_with_gil = ctypes.PyDLL(None)


def ready():
    print("ready", flush=True)


def größe_λ():
    ready()
    os.read(0, 1)  # reads


def numbers():
    yield größe_λ()  # yields


class Item:
    def __init__(self, wait):
        if wait:
            list(numbers())  # constructs


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(_a, _b):
    # Enough calls for the interpreter to specialise this one.
    for count in range(200):
        Item(count == 199)  # compares
    return 0


def callback():
    libc.qsort((ctypes.c_int * 2)(2, 1), 2, 4, compare)  # sorts


def helper(number):
    return number * number + sum(range(50))


def loop():
    ready()
    total = 0
    for number in itertools.count():
        total += helper(number)


def wants_gil(go):
    libc.read(go, ctypes.create_string_buffer(1), 1)  # wants


def gil():
    go, tell = os.pipe()
    threading.Thread(target=idle, daemon=True).start()
    threading.Thread(target=wants_gil, args=(go,), daemon=True).start()
    ready()
    os.read(0, 1)
    os.dup2(tell, 9)
    # One call wakes the other thread and blocks, since the GIL could change hands between two.
    libc_with_gil.system(b"echo >&9; echo holding; read line")  # holds


def idle():
    time.sleep(1000)  # idles


def churn():
    ready()
    pair = (ctypes.c_int * 2)(2, 1)
    while True:
        libc.qsort(pair, 2, 4, brief)


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def brief(_a, _b):
    return min(map(helper, (0, 1)))


def descend(depth):
    return descend(depth - 1) if depth else größe_λ()


def deep():
    sys.setrecursionlimit(5000)
    descend(2000)


def fault():
    libc.signal(signal.SIGSEGV, libc.pause)
    # Its handler runs on a stack of its own, and then calls the one above.
    faulthandler.enable(open(os.devnull, "w"))
    ready()
    ctypes.string_at(8)  # faults


def dies():
    os.abort()  # aborts


def forks():
    child = os.fork()
    if child == 0:
        os.read(0, 1)  # forked
        os._exit(0)
    print(child, flush=True)


def fork():
    ready()
    thread = threading.Thread(target=forks)
    thread.start()
    thread.join()
    os.wait()


globals()[sys.argv[1]]()  # starts
