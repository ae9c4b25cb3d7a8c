"""Runs the dashboard beside a training job, in a process of its own that ends with the job."""

import atexit
import json
import os
import socket
import subprocess
import sys
import threading
from dataclasses import asdict
from pathlib import Path

from .address import Address, listen
from .server import prepare_server

# With these, a child would take itself for the rank that started it.
LAUNCHER_VARIABLES = ("PMI_", "PMIX_", "OMPI_", "HYDRA_", "MPI_", "MPIR_")
NICENESS = 10


def start_beside(folder: str | Path) -> str:
    """Starts a dashboard on loopback for `folder`, which need not exist yet, and returns its address.

    It returns at once: the port is bound here, so early requests wait until the child has started.
    """
    listener, address = listen()
    with listener:
        child = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve_parent; serve_parent()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env={
                name: value for name, value in os.environ.items() if not name.startswith(LAUNCHER_VARIABLES)
            },
            pass_fds=[listener.fileno()],
            start_new_session=True,  # signals meant for the ranks must not reach it
            text=True,
        )
        order = {"folder": str(folder), "socket": listener.fileno(), "address": asdict(address)}
        print(json.dumps(order), file=child.stdin, flush=True)
    atexit.register(_end, child)
    return address.url


def _end(child: subprocess.Popen[str]) -> None:
    child.kill()
    child.communicate()


def serve_parent() -> None:
    """The child's side. Its standard input closes when the job ends, even if the job is killed."""
    os.nice(NICENESS)
    order = json.loads(sys.stdin.readline())

    def end_with_parent() -> None:
        sys.stdin.read()
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    prepare_server(
        Path(order["folder"]), socket.socket(fileno=order["socket"]), Address(**order["address"])
    )()
