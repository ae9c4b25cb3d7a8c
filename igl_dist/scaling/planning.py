"""Settles and checks a whole study before any of it runs."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from igl_dist.config import Config
from igl_dist.config.job import JobOptions
from igl_dist.errors import InputError, TrainingStopped
from igl_dist.families import check_settings
from igl_dist.job.preparing.prepared import Prepared, prepare
from igl_dist.parallel.launcher import find_launcher
from igl_dist.parallel.sharding import parse_grid
from igl_dist.runs import files
from igl_dist.scaling import capacity
from igl_dist.scaling.folder import StudyFolder, finished
from igl_dist.scaling.links import Fabric
from igl_dist.scaling.points import Point, Workload, check_shardings, grow, make_points, weak_sharding
from igl_dist.scaling.previewing import describe_study
from igl_dist.scaling.report import Report
from igl_dist.scaling.rows import Mode
from igl_dist.scaling.running import Runner
from igl_dist.scaling.study import Study
from igl_dist.search.records import ALGORITHM_VERSION
from igl_dist.search.sampling import augmentation
from igl_dist.settings.loading import flatten, gather, resolve
from igl_launch import Cluster, load_cluster
from igl_launch.cluster import HostOptions

MAX_REPEATS = 100
TIMED_JOB_OPTIONS = {"device", "threads", "transport", "exchange"}


def scale(
    data: str | Path,
    out: str | Path,
    *,
    ranks: Sequence[int],
    shardings: Sequence[str] = (),
    mode: Mode = "strong",
    repeats: int = 3,
    project: Sequence[int] = (),
    fabric: Fabric | None = None,
    cluster: Cluster | str | Path | None = None,
    test: str | Path | None = None,
    valid: str | Path | None = None,
    config: str | Path | None = None,
    assignments: Sequence[str] = (),
    settings: Mapping[str, Any] = {},
    quiet: bool = False,
    dry_run: bool = False,
) -> Report:
    """Train on each count of `ranks`, project each of `project`, and write the study's folder `out`.

    A folder that holds part of the same study is continued. Failed points are in the report's `problems`.
    The arguments from `test` to `quiet` are those of `igl_dist.train`. A `dry_run` makes the same checks and
    writes nothing; its report says what would run.
    """
    _check_request(ranks, mode, repeats)
    data, test, valid = str(data), str(test) if test else None, str(valid) if valid else None
    chosen = gather(config, assignments, settings)
    site = load_cluster(cluster) if isinstance(cluster, str | Path) else cluster
    job = _job_options(site, chosen.pop("job", {}))
    shardings = list(shardings) or [job.shard]
    check_shardings(shardings, [*ranks, *project])
    points = make_points(ranks, shardings, False) + make_points(project, shardings, True)
    if site and max(ranks) > site.ranks:
        raise InputError(f"{max(ranks)} ranks are more than the cluster file's {site.ranks}")
    is_local = site is None or site.is_local
    on_gpus = is_local and capacity.check_processors(max(ranks), job)
    # Of other hosts, only the ranks can tell what `auto` will find.
    device = job.device if job.device != "auto" else ("cuda" if on_gpus else "cpu") if is_local else None
    fabric = fabric or Fabric()
    if device:
        fabric.check_device(device)

    # One shard of the data is enough to settle the config, and spares a login node's memory.
    prepared = prepare(data, chosen, test=test, valid=valid, shard=(0, max(ranks)))
    augments = augmentation(prepared.problem, prepared.config).active
    if mode == "weak":
        auto = weak_sharding(data, prepared.config, augments, max([*ranks, *project]))
        settled = (replace(point, sharding=auto) if point.sharding == "auto" else point for point in points)
        points = list(dict.fromkeys(settled))

    def workload(point: Point, base: Config) -> Workload:
        if mode == "weak":
            return grow(data, base, point, augments)
        return Workload(data, base, point.sharding)

    for point in points:
        planned = workload(point, prepared.config)
        check_settings(prepared.problem, planned.config)
        if is_local and not point.projected:
            grid = parse_grid(planned.shard, point.ranks)
            rows = prepared.problem.train.total * (1 if planned.data == data else grid[0])
            needed = capacity.least_memory(prepared.problem, planned.config, rows, grid, on_gpus)
            capacity.check_memory(point.ranks, needed)

    runner = Runner(site or Cluster(hosts=HostOptions(ranks=max(ranks))), job, test, valid)
    with closing(StudyFolder(Path(out).absolute(), _identity(prepared, mode, runner), dry_run)) as folder:
        study = Study(folder, runner, points, mode, repeats, fabric, quiet)
        if dry_run:
            workloads = {point: workload(point, prepared.config) for point in points}
            return Report(folder.path, [], [], describe_study(study, workloads, prepared, device))
        try:
            base = _without_clock(study, Workload(data, prepared.config, points[0].sharding))
            study.run(lambda point: workload(point, base))
        except KeyboardInterrupt:
            study.report()
            raise TrainingStopped(
                "Stopped. The finished runs are kept; the same command continues."
            ) from None
        return study.report()


def _check_request(ranks: Sequence[int], mode: str, repeats: int) -> None:
    if find_launcher():
        raise InputError("igl scale starts its own ranks; run it without mpirun or srun")
    if not ranks:
        raise InputError("a study needs at least one rank count to measure")
    if mode not in ("strong", "weak"):
        raise InputError(f"the mode should be strong or weak, not {mode!r}")
    if not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"--repeats should lie between 1 and {MAX_REPEATS}, not {repeats}")


def _job_options(cluster: Cluster | None, chosen: Mapping[str, Any]) -> JobOptions:
    """One thread a rank unless told, or one rank would take all the cores and leave nothing to gain."""
    from_cluster = cluster.job.model_dump(exclude_unset=True) if cluster else {}
    return JobOptions.model_validate({"threads": 1} | from_cluster | dict(chosen))


def _identity(prepared: Prepared, mode: Mode, runner: Runner) -> dict[str, Any]:
    options = prepared.config.model_dump(mode="json") | {
        "job": runner.job.model_dump(include=TIMED_JOB_OPTIONS)
    }
    return {
        "mode": mode,
        "hosts.cores_per_rank": runner.cluster.hosts.cores_per_rank,
        "version of the algorithm": ALGORITHM_VERSION,
        **prepared.fingerprint,
        **flatten(options),
    }


def _without_clock(study: Study, workload: Workload) -> Config:
    """Under `--max-seconds` faster points would do more work, so one timed run fixes the waves for all."""
    if workload.config.stop.max_seconds is None:
        return workload.config
    run = study.folder.path / "runs" / "timed"
    if not finished(run):
        waves = study.runner.measure(workload, study.points[0].ranks, run)["waves"]
        study.say(f"A timed run made {waves} waves, which every point will repeat.")
    return resolve(gather(run / files.CONFIG))
