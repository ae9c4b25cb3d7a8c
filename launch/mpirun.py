"""The `mpirun` command, for MPICH and for Open MPI."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from igl_dist.errors import InputError

from .cluster import Cluster
from .program import variables, working_folder

# Open MPI passes on only the variables that it is told to. MPICH passes on all.
INHERITED = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
VERSION_SECONDS = 30


def mpirun_command(cluster: Cluster, ranks: int) -> list[str]:
    """All that stands before the program."""
    program = cluster.mpi.mpirun or _usual_program(cluster)
    launcher = identify(program) if cluster.launcher == "auto" else cluster.launcher
    options = _open_mpi_options(cluster) if launcher == "openmpi" else _mpich_options(cluster)
    if not cluster.is_local:
        seats = ",".join(f"{name}:{count}" for name, count in cluster.first_seats(ranks))
        options += ["-host", seats, "-wdir", working_folder()]
    return [program, "-n", str(ranks), *options, *cluster.mpi.options]


def identify(program: str) -> str:
    """Which MPI a launcher belongs to."""
    try:
        answer = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=VERSION_SECONDS
        ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(
            f"cannot run the launcher {program!r}: {getattr(error, 'strerror', error)}. "
            "Install MPI (pip install mpich), or name its mpirun in mpi.mpirun"
        ) from None
    if b"HYDRA" in answer:
        return "mpich"
    if b"Open MPI" in answer or b"OpenRTE" in answer:
        return "openmpi"
    raise InputError(f"{program} is neither MPICH's launcher nor Open MPI's; name one in mpi.mpirun")


def _usual_program(cluster: Cluster) -> str:
    if cluster.environment.modules:
        return "mpirun"
    # The mpich wheel's launcher lies beside Python, which need not be on the PATH.
    beside_python = Path(sysconfig.get_path("scripts"))
    has_wheel = (beside_python / "mpiexec.hydra").exists()
    if cluster.launcher != "openmpi":
        if has_wheel:
            return str(beside_python / "mpirun")
        return (cluster.launcher == "mpich" and shutil.which("mpiexec.hydra")) or "mpirun"
    folders = [folder for folder in os.get_exec_path() if not (Path(folder) / "mpiexec.hydra").exists()]
    return shutil.which("mpirun.openmpi") or shutil.which("mpirun", path=os.pathsep.join(folders)) or "mpirun"


def _mpich_options(cluster: Cluster) -> list[str]:
    hosts, options = cluster.hosts, []
    if hosts.cores_per_rank:
        options += ["-bind-to", f"core:{hosts.cores_per_rank}"]
    if hosts.interface:
        options += ["-iface", hosts.interface]
    if cluster.mpi.remote_shell:
        options += ["-launcher", "ssh", "-launcher-exec", cluster.mpi.remote_shell]
    return options


def _open_mpi_options(cluster: Cluster) -> list[str]:
    hosts = cluster.hosts
    options = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    if hosts.cores_per_rank:
        options += ["--map-by", f"slot:PE={hosts.cores_per_rank}", "--bind-to", "core"]
    else:
        # Left alone, Open MPI confines each rank of a small job to one core, threads and all.
        options += ["--bind-to", "none", "--oversubscribe"]
    if hosts.interface:
        for network in ("btl_tcp_if_include", "oob_tcp_if_include"):
            options += ["--mca", network, hosts.interface]
    if cluster.mpi.remote_shell:
        options += ["--mca", "plm_rsh_agent", cluster.mpi.remote_shell]
    if not cluster.is_local:
        inherited = [name for name in INHERITED if name in os.environ or cluster.environment.modules]
        for name in dict.fromkeys([*inherited, *variables(cluster)]):
            options += ["-x", name]
    return options
