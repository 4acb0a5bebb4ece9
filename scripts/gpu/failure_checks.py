"""The steps of check.py about jobs that hang or run out of memory."""

import json
import sys
from typing import Any

from runner import HERE, Runner, require

# These follow from stuck.py and allocating.py.
BAD_RANK = 1
LEAK_BYTES = 512 * 1024
# A block of the allocator may be larger than its tensor.
MAX_ROLE_ERROR = 0.02


def hangs(runner: Runner) -> str:
    """Checks the verdict on a running NCCL job, with one rank late and then stuck in a kernel."""
    verdicts = []
    for fault, state in [("late", " late "), ("kernel", " kernel ")]:
        watching = ("record", "-q", "-o", f"{fault}.devprof", "--watch-hang", "4s")
        program = (sys.executable, HERE / "stuck.py", fault)
        # The verdict goes to stderr.
        output = runner.run("sh", "-c", '"$@" 2>&1', "-", runner.devprof, *watching, "--", *program)
        verdict = output.partition("\nHang\n")[2].partition("\ndevprof:")[0]
        is_right = verdict.startswith(f"Rank {BAD_RANK} ") and state in verdict
        require(is_right, f"for the fault `{fault}`, the verdict is:\n{verdict or output}")
        after = runner.devprof_json("report", f"{fault}.devprof")["hang"]
        require(after is None, f"the job went on to its end, and still has the verdict {after}")
        verdicts.append(" ".join(verdict.partition("\n\n")[0].split()))
    return "\n" + "\n".join(verdicts)


def allocator_of_gpu(runner: Runner, trace: str) -> Any:
    rows = runner.complete_report(trace)["memory"]
    return next(row for row in rows if "allocator" in row["name"] and "cpu" not in row["name"])


def record_memory(runner: Runner, mode: str) -> tuple[Any, Any, Any]:
    """Returns PyTorch's own counts, and the GPU's row from a recording and from a snapshot."""
    (runner.out / "memory").mkdir(exist_ok=True)
    trace = f"memory/{mode}.devprof"
    snapshot = f"memory/{mode}.pickle"
    recording = (runner.devprof, "record", "-o", trace, "--torch", "memory", "--")
    output = runner.run(*recording, sys.executable, HERE / "allocating.py", mode, snapshot)
    return json.loads(output), allocator_of_gpu(runner, trace), allocator_of_gpu(runner, snapshot)


def memory(runner: Runner) -> str:
    """Checks the peaks, the parameters, a leak and the cause of two out-of-memory errors."""
    counts, recorded, snapshot = record_memory(runner, "leak")
    peaks = [recorded["peak_bytes"], snapshot["peak_bytes"], recorded["peak_reserved_bytes"]]
    expected = [counts["allocated"], counts["requested"], counts["reserved"]]
    require(peaks == expected, f"the peaks are {peaks}, and not {expected}")
    for row in [recorded, snapshot]:
        roles = {role["name"]: role["bytes"] for role in row["by_role"]}
        error = abs(roles.get("parameters", 0) / counts["parameters"] - 1)
        require(error <= MAX_ROLE_ERROR, f"the roles are {roles}, but PyTorch counts {counts}")
        growth = row["growth"] or {}
        require(growth.get("bytes_per_step") == LEAK_BYTES, f"the growth is {growth}")
    require(bool(recorded["growth"]["steps_left"]), "the recording has no steps that are left")

    for mode, cause in [("full", "real_use"), ("fragmented", "fragmentation")]:
        for row in record_memory(runner, mode)[1:]:
            failure = row["out_of_memory"] or {}
            require(failure.get("cause") == cause, f"for `{mode}`, the error is {failure}")
    return "the peaks are exact, and the leak and both causes are found, also in snapshots"
