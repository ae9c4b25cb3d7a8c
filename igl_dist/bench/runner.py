"""Runs named benchmarks, and keeps their reports with the machine's description in one JSON document."""

import difflib
import json
import pkgutil
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from igl_dist.backends.cores import usable_cores
from igl_dist.bench.catalogue import ALL, BENCHMARKS, DEFAULT
from igl_dist.bench.context import Context, Unavailable
from igl_dist.bench.report import Report
from igl_dist.config.job import JobOptions
from igl_dist.errors import InputError
from igl_dist.parallel.failures import describe_failure
from igl_dist.parallel.placement import Placement, driver_version, installed_versions, place
from igl_dist.parallel.world import World

FORMAT = 1
PACKAGES = (
    *("igl-dist", "numpy", "numba", "cupy-cuda12x", "cupy-cuda13x"),
    *("scikit-learn", "xgboost", "xgboost-cpu", "lightgbm", "torch", "torchlogix", "torchtsetlin"),
)

Results = dict[str, Any]


@dataclass(frozen=True)
class Request:
    name: str
    parts: tuple[str, ...] = ()
    named: bool = True  # False if it came with a group, and so may be skipped


def parse_names(names: Sequence[str]) -> list[Request]:
    """Each is NAME, NAME:PART,PART or a group."""
    groups = {ALL} | {benchmark.group for benchmark in BENCHMARKS.values() if benchmark.group}
    requests: dict[str, Request] = {}
    for given in names or [DEFAULT]:
        name, _, parts = given.partition(":")
        if name in groups and not parts:
            for member, benchmark in BENCHMARKS.items():
                if name in (ALL, benchmark.group):
                    requests.setdefault(member, Request(member, named=False))
        elif name in BENCHMARKS:
            earlier = requests[name].parts if name in requests else ()
            requests[name] = Request(name, tuple(dict.fromkeys([*earlier, *filter(None, parts.split(","))])))
        else:
            nearest = difflib.get_close_matches(name, [*BENCHMARKS, *groups], 1)
            hint = (
                f"did you mean {nearest[0]!r}?" if nearest and nearest != [name] else "see igl bench --list"
            )
            raise InputError(f"there is no benchmark {given!r}; {hint}")
    return list(requests.values())


def find_device(device: str = "auto", threads: int | None = None) -> tuple[Placement, Placement]:
    """Where training runs, and where work for the CPU runs."""
    options = JobOptions.model_validate({"device": device, "threads": threads})
    return place(World(), options), place(World(), options.model_copy(update={"device": "cpu"}))


def describe_machine(device: Placement, host: Placement) -> dict[str, Any]:
    versions = installed_versions(PACKAGES) | ({"CUDA driver": driver_version()} if device.gpu else {})
    return {
        "device": device.device,
        "gpu": device.gpu and device.gpu.name,
        "cpu": host.hardware,
        "cores": len(usable_cores()),
        "threads": host.threads,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }


def run_benchmarks(
    requests: Sequence[Request],
    context: Context,
    machine: dict[str, Any],
    on_part: Callable[[Results], None] = lambda results: None,
) -> Iterator[Results]:
    """Yields the growing results after each benchmark, so that a later failure loses nothing.

    `on_part` is given them within a long benchmark too, whose status is then `unfinished`.
    """
    for request in requests:
        if request.named and BENCHMARKS[request.name].gpu and context.device != "cuda":
            raise InputError(f"the benchmark {request.name} needs a GPU")
    options = {
        name: getattr(context, name) for name in ("repeats", "data", "config", "overrides", "validation")
    }
    results: Results = {"format": FORMAT, "machine": machine, "options": options, "benchmarks": {}}
    for request in requests:
        started = time.perf_counter()

        def publish(report: Report, name: str = request.name) -> None:
            results["benchmarks"][name] = {"status": "unfinished", **asdict(report)}
            on_part(results)

        outcome = _run_one(
            request, replace(context, parts=request.parts, publish=publish), len(requests) == 1
        )
        so_far = results["benchmarks"].get(request.name, {})
        results["benchmarks"][request.name] = so_far | outcome | {"seconds": time.perf_counter() - started}
        yield results


def _run_one(request: Request, context: Context, alone: bool) -> dict[str, Any]:
    benchmark = BENCHMARKS[request.name]
    if benchmark.gpu and context.device != "cuda":
        return {"status": "skipped", "reason": "it needs a GPU"}
    context.say(f"running {request.name}")
    try:
        report = pkgutil.resolve_name(f"igl_dist.bench.{benchmark.function}")(context)
    except Exception as error:
        if isinstance(error, Unavailable) and not request.named:
            return {"status": "skipped", "reason": str(error)}
        if not isinstance(error, InputError):
            return {"status": "failed", "reason": describe_failure(error)}
        if alone:
            raise
        return {"status": "refused", "reason": str(error)}
    return {"status": "done" if all(report.checks.values()) else "wrong", **asdict(report)}


def exit_status(results: Results) -> int:
    statuses = {outcome["status"] for outcome in results["benchmarks"].values()}
    return 1 if statuses & {"failed", "wrong", "unfinished"} else 2 if "refused" in statuses else 0


def read_results(path: Path) -> Results:
    try:
        results = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    version = results.get("format") if isinstance(results, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{path} has format {version}; this igl-dist reads {FORMAT}. Upgrade igl-dist")
    if version != FORMAT or not all(isinstance(results.get(key), dict) for key in ("machine", "benchmarks")):
        raise InputError(f"{path} was not written by igl bench")
    return results  # type: ignore[no-any-return]
