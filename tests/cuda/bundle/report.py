"""The bundle's report: a line for each job, and then what each printed, failures first."""

import re
import shlex
from collections import Counter
from pathlib import Path

from tests.cuda.bundle.jobs import Outcome

MOST_OUTPUT = 20_000  # characters of one job's


def summary(outcome: Outcome) -> str:
    job = outcome.job
    remark = f": {outcome.remark}" if outcome.remark else ""
    lines = outcome.output.splitlines() if job.highlight else []
    return "\n".join(
        [f"{outcome.verdict.value:<10}{outcome.seconds:4.0f} s  {job.name}{remark}"]
        + [f"{'':<20}{line.strip()}" for line in lines if re.search(job.highlight, line)]
    )


def details(outcome: Outcome) -> str:
    job, output = outcome.job, outcome.output
    if len(output) > MOST_OUTPUT:
        output = f"{output[: MOST_OUTPUT // 2]}\n[...]\n{output[-MOST_OUTPUT // 2 :]}"
    words = [f"{name}={shlex.quote(value)}" for name, value in job.environment.items()]
    command = " ".join([*words, shlex.join(job.command)])
    return f"==== {job.name}: {outcome.verdict.value}\n$ {command}\n{output}"


class Report:
    """The file is rewritten at each change, so a run that is killed still leaves one."""

    def __init__(self, path: Path, heading: str) -> None:
        self.path, self.heading = path, heading
        self.outcomes: list[Outcome] = []
        self.write("UNFINISHED")
        print(heading, end="\n\n", flush=True)

    def write(self, closing: str) -> None:
        ordered = sorted(self.outcomes, key=lambda outcome: not outcome.verdict.is_failure)
        parts = [self.heading, "\n".join(map(summary, self.outcomes)), closing]
        parts += [details(outcome) for outcome in ordered if outcome.output]
        self.path.write_text("\n\n".join(parts) + "\n", errors="replace")

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.write("UNFINISHED")
        print(summary(outcome), flush=True)

    def close(self, seconds: float) -> bool:
        """Says whether nothing failed."""
        counts = Counter(outcome.verdict for outcome in self.outcomes)
        tally = ", ".join(f"{count} {verdict.value}" for verdict, count in counts.items())
        self.write(f"{tally}, in {seconds:.0f} s")
        print(f"\n{tally}, in {seconds:.0f} s. The report is {self.path}")
        return not any(verdict.is_failure for verdict in counts)
