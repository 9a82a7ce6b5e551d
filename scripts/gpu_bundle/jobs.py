"""Commands and shards of tests that end by a deadline, and a stage's one log."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Command = Sequence[str | Path]
MOST_LOG_BYTES = 8 << 20
MOST_OUTPUT_BYTES = 1 << 20  # of one command
MOST_FRUITLESS_PROCESSES = 10  # in a row, after which a shard gives up
FINDING = re.compile(r"(?m)^========= (?!COMPUTE-SANITIZER|\w+ SUMMARY)\w")  # of compute-sanitizer


@dataclass
class Outcome:
    status: int | None  # None if it was stopped
    text: str


@dataclass
class Row:
    """A line of the stage's last table."""

    name: str
    passed: bool
    details: str = ""
    decides: bool = True  # whether the verdict depends on it


@dataclass
class Tally:
    """What became of each test: passed, skipped, FAILED or NOT RUN."""

    verdicts: dict[str, str] = field(default_factory=dict)

    def row(self, name: str) -> Row:
        counts = Counter(self.verdicts.values())
        details = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        failed = [test for test, verdict in self.verdicts.items() if verdict == "FAILED"]
        passed = counts["passed"] > 0 and set(counts) <= {"passed", "skipped"}
        return Row(name, passed, "\n    ".join([details or "no test matches", *failed[:20]]))


class Runner:
    def __init__(self, log: Path, seconds: float) -> None:
        self.log, self.deadline = log, time.monotonic() + seconds
        self.lock = threading.Lock()
        log.write_text("")

    def note(self, text: str) -> None:
        with self.lock, self.log.open("a") as log:
            if log.tell() < MOST_LOG_BYTES:
                print(text, file=log)

    def run(self, command: Command, environment: Mapping[str, str] | None = None, patience: float = 1e9) -> Outcome:
        """Stops the command at the deadline, once it has printed nothing for `patience` seconds, or soon after a
        finding, since compute-sanitizer reports only so many in one process."""
        with tempfile.TemporaryFile() as output:
            try:
                process = subprocess.Popen(
                    command,
                    stdout=output,
                    stderr=output,
                    env={**os.environ, **(environment or {})},
                    start_new_session=True,
                )
            except OSError as error:
                self.note(f"==== {error}")
                return Outcome(127, str(error))
            try:
                size, last_heard, deadline = 0, time.monotonic(), self.deadline
                while process.poll() is None and time.monotonic() < min(deadline, last_heard + patience):
                    time.sleep(0.05)
                    if news := os.pread(output.fileno(), MOST_OUTPUT_BYTES, size):
                        size, last_heard = size + len(news), time.monotonic()
                        if FINDING.search(news.decode(errors="replace")):
                            deadline = min(deadline, last_heard + 2)
                status = process.returncode
            finally:
                stop(process)
            output.seek(0)
            text = output.read().decode(errors="replace")
        half = MOST_OUTPUT_BYTES // 2
        shown = text if len(text) <= MOST_OUTPUT_BYTES else f"{text[:half]}\n[...]\n{text[-half:]}"
        title = " ".join(map(str, command))[:300]
        self.note(f"==== {title}\n{shown}==== {'stopped' if status is None else f'status {status}'}")
        return Outcome(status, text)

    def list_tests(self, program: Path, patterns: str) -> list[str]:
        tests, suite = [], ""
        for line in self.run([program, "--gtest_list_tests", f"--gtest_filter={patterns}"]).text.splitlines():
            if found := re.match(r"(\S+\.)(?: |$)", line):
                suite = found[1]
            elif suite and (found := re.match(r"  (\S+)", line)):
                tests.append(suite + found[1])
        return tests

    def run_shard(self, command: Command, tests: list[str], tally: Tally, patience: float) -> None:
        """A fault may take the GPU's context with it, so the tests after a failed one get a new process."""
        tally.verdicts |= dict.fromkeys(tests, "NOT RUN")
        fruitless = 0
        while tests and time.monotonic() < self.deadline and fruitless < MOST_FRUITLESS_PROCESSES:
            outcome = self.run([*command, "--gtest_fail_fast", f"--gtest_filter={':'.join(tests)}"], patience=patience)
            verdicts = read_verdicts(outcome.text, is_cut_short=time.monotonic() >= self.deadline)
            if outcome.status and "FAILED" not in verdicts.values():
                verdicts[f"status {outcome.status} of the process with {tests[0]}"] = "FAILED"
            tally.verdicts |= verdicts
            fruitless = 0 if "passed" in verdicts.values() else fruitless + 1
            tests = [test for test in tests if test not in verdicts]


def stop(process: subprocess.Popen[bytes]) -> None:
    """Politely at first, so that Ninja stops its compilers, which are in groups of their own."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, request)
            process.wait(timeout=2)


def read_verdicts(text: str, is_cut_short: bool) -> dict[str, str]:
    """From GoogleTest's output, up to the first failure. A test without an end has crashed or hung."""
    verdicts = {}
    for part in text.split("[ RUN      ] ")[1:]:
        name = part.partition("\n")[0].strip()
        end = re.search(rf"\[ +(OK|SKIPPED|FAILED) +\] {re.escape(name)}[ ,]", part)
        has_finding = FINDING.search(part)
        if not end and not has_finding and is_cut_short:
            break
        verdicts[name] = {"OK": "passed", "SKIPPED": "skipped"}.get(end[1] if end and not has_finding else "", "FAILED")
        if verdicts[name] == "FAILED":
            break
    return verdicts
