"""The steps of check.py that record transformer.py."""

import math
import sys
from typing import Any

from runner import HERE, Runner, kernel_counts, require

TRANSFORMER_MODULES = {"Block", "Attention", "FeedForward", "Norm", "Linear"}
# A replay's kernels must be charged to the eager run's ops for this share of their time.
MIN_SHARE_IN_OPS = 0.9


def transformer(runner: Runner, mode: str) -> tuple[float, Any]:
    """Records the transformer, unless that has been done. Returns its loss and the report."""
    trace = f"transformer/{mode}.devprof"
    loss_file = runner.out / f"transformer/{mode}.loss"
    if not loss_file.exists():
        loss_file.parent.mkdir(exist_ok=True)
        options = ["--torch", "modules,lines"]
        if runner.device == "cuda":
            options += ["--capture-range", "cudaProfilerApi"]
        program = (sys.executable, HERE / "transformer.py", runner.device, mode)
        recording = (runner.devprof, "record", "--force", "-o", trace)
        loss_file.write_text(runner.run(*recording, *options, "--", *program))
    return float(loss_file.read_text()), runner.complete_report(trace)


def names_with_work(runner: Runner, report: Any, table: str) -> set[str]:
    """On the CPU no row has device time, so all count."""
    return {row["name"] for row in report[table] if row["device_ns"] or runner.device == "cpu"}


def require_modules(runner: Runner, report: Any) -> None:
    missing = TRANSFORMER_MODULES - names_with_work(runner, report, "modules")
    require(not missing, f"these modules have no work: {sorted(missing)}")


def require_same_loss(runner: Runner, loss: float) -> None:
    eager_loss, _ = transformer(runner, "eager")
    require(math.isclose(loss, eager_loss, rel_tol=1e-2), f"the loss is {loss}, not {eager_loss}")


def eager(runner: Runner) -> str:
    """Records the transformer as it is written."""
    _, report = transformer(runner, "eager")
    ops = names_with_work(runner, report, "ops")
    require(any("softmax" in name for name in ops), f"no softmax is among the ops {sorted(ops)}")
    require_modules(runner, report)
    return f"{len(ops)} ops, and the findings {[row['rule'] for row in report['findings']]}"


def compiled(runner: Runner) -> str:
    """Records the transformer under torch.compile, which must leave fewer kernels."""
    loss, report = transformer(runner, "compiled")
    require_same_loss(runner, loss)
    names = [row["name"] for row in report["ops"] + report["ranges"]]
    require(any("Compiled" in name for name in names), "nothing was compiled")
    kernels = sum(kernel_counts(report))
    eager_kernels = sum(kernel_counts(transformer(runner, "eager")[1]))
    is_fused = 0 < kernels < eager_kernels or runner.device == "cpu"
    require(is_fused, f"{kernels} kernels ran, against {eager_kernels} without compiling")
    return f"{kernels} kernels, and the findings {[row['rule'] for row in report['findings']]}"


def require_eager_ops(runner: Runner, report: Any) -> str:
    """Checks that a report on the transformer's replays has the eager run's ops and modules."""
    notes = [text for text in report["capture"]["warnings"] if "inside graphs" in text]
    require(not notes, str(notes))
    require_modules(runner, report)
    eager_ops = [row for row in transformer(runner, "eager")[1]["ops"] if row["device_ns"]]
    replayed = names_with_work(runner, report, "ops")
    found_ns = sum(row["device_ns"] for row in eager_ops if row["name"] in replayed)
    share = found_ns / max(sum(row["device_ns"] for row in eager_ops), 1)
    require(share >= MIN_SHARE_IN_OPS, f"only these ops have work: {sorted(replayed)}")
    return f"the replays have the ops of {share:.0%} of the eager run's time"


def captured(runner: Runner) -> str:
    """Records replays of the transformer's step, which was captured before the capture range."""
    loss, report = transformer(runner, "graph")
    require_same_loss(runner, loss)
    return require_eager_ops(runner, report)


def imported(runner: Runner) -> str:
    """Checks that torch.profiler's trace of those replays is aligned with that of their capture."""
    folder = runner.out / "transformer/profiler"
    folder.mkdir(parents=True, exist_ok=True)
    runner.run(sys.executable, HERE / "transformer.py", runner.device, "graph", folder)
    return require_eager_ops(runner, runner.devprof_json("report", folder))
