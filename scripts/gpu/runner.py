"""Runs the commands of check.py's steps."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
COMMAND_TIMEOUT_S = 300
MAX_LOGGED_CHARACTERS = 100_000
MAX_QUOTED_CHARACTERS = 2000

Word = str | Path


class Failed(Exception):
    """A step failed, for the reason in the message."""


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise Failed(failure)


def kernel_counts(report: Any) -> list[int]:
    return [row["count"] for row in report["kernels"]]


class Runner:
    """Runs commands in the output folder, and logs what they print."""

    def __init__(self, devprof: Path, out: Path, device: str) -> None:
        self.devprof = devprof
        self.out = out
        # The transformer runs on this device of PyTorch's.
        self.device = device

    def run(self, *words: Word, cupti_dump: Path | None = None) -> str:
        # pip's NVRTC and CUPTI are found through VIRTUAL_ENV, even if it was not activated.
        variables = {"VIRTUAL_ENV": sys.prefix, **os.environ}
        variables["DEVPROF_CUPTI_DUMP"] = str(cupti_dump or "")
        line = " ".join(map(str, words))
        try:
            ran = subprocess.run(
                words,
                cwd=self.out,
                env=variables,
                capture_output=True,
                errors="replace",
                timeout=COMMAND_TIMEOUT_S,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Failed(f"`{line}` did not run to its end: {error}") from error
        with (self.out / "log.txt").open("a") as log:
            log.write(f"$ {line}\n{ran.stdout[:MAX_LOGGED_CHARACTERS]}{ran.stderr}\n")
        last_output = (ran.stdout + ran.stderr).strip()[-MAX_QUOTED_CHARACTERS:]
        require(ran.returncode == 0, f"`{line}` ended with {ran.returncode}:\n{last_output}")
        return ran.stdout

    def devprof_json(self, *arguments: Word) -> Any:
        return json.loads(self.run(self.devprof, *arguments, "--json"))

    def complete_report(self, trace: str) -> Any:
        report = self.devprof_json("report", trace)
        capture = report["capture"]
        require(capture["complete"], f"the capture is incomplete: {capture['warnings']}")
        return report

    def record_fixture(self, name: str, *arguments: Word) -> tuple[str, Any]:
        """Records a program, and keeps CUPTI's buffers. Returns its output and the report."""
        fixture = self.out / "cupti" / name
        trace = f"{name}.devprof"
        output = self.run(self.devprof, "record", "-o", trace, *arguments, cupti_dump=fixture)
        report = self.complete_report(trace)
        require(fixture.is_dir(), f"CUPTI gave no buffer: {report['capture']['warnings']}")
        expected = {"kernels": report["kernels"], "copies": report["copies"]}
        (fixture / "report.json").write_text(json.dumps(expected))
        return output, report

    def launches_program(self) -> Path:
        program = self.out / "launches"
        if not program.exists():
            self.run("nvcc", "-O2", "-arch=native", HERE / "launches.cu", "-ldl", "-o", program)
        return program
