"""A user's program on three ranks: `python -m tests.sweep.on_ranks OUT`. Its last call is rank 0's alone."""

import json
import sys
from pathlib import Path
from unittest.mock import patch

from mpi4py import MPI

import igl_dist
from tests.sweep.tiny import DATA, REQUEST, SETTINGS

out, world = Path(sys.argv[1]), MPI.COMM_WORLD
with patch("igl_dist.sweep.running.count_lanes", return_value=1 + world.rank % 2):
    igl_dist.sweep(DATA, out / "three", **REQUEST)

part = world.Split(world.rank // 2)
heard = []
stopping = [lambda record: heard.append(record["kind"]) or record["kind"] == "validation"]
summary = igl_dist.train(
    DATA, out / f"part{world.rank // 2}", settings=SETTINGS, comm=part, callbacks=stopping, quiet=True
)
(out / f"rank{world.rank}.json").write_text(json.dumps({"summary": summary, "heard": heard}))
if part.size == 2:
    igl_dist.sweep(DATA, out / "pair", ranks_per_trial=2, comm=part, **REQUEST | {"trials": 4})

world.Barrier()
if world.rank == 0:
    igl_dist.train(DATA, out / "alone", settings=SETTINGS | {"job.stall_seconds": 1})
world.Barrier()
