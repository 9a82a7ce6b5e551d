"""No test of a shard may hide another, and none that did not run may pass."""

import os
import tempfile
import unittest
from pathlib import Path

from jobs import Runner, Tally

PLANTED = Path(os.environ["PLANTED"])


def run_shard(patterns: str, seconds: float, patience: float, program: Path = PLANTED) -> Tally:
    with tempfile.TemporaryDirectory() as folder:
        tests, tally = Runner(Path(folder) / "log", 60).list_tests(PLANTED, patterns), Tally()
        Runner(Path(folder) / "log", seconds).run_shard([program], tests, tally, patience)
    return tally


def names_with(verdict: str, tally: Tally) -> set[str]:
    return {name.removeprefix("Planted.") for name, found in tally.verdicts.items() if found == verdict}


class Shards(unittest.TestCase):
    def test_each_test_gets_its_own_verdict(self) -> None:
        tally = run_shard("*", seconds=60, patience=3)
        self.assertEqual(names_with("FAILED", tally), {"LosesTheContext", "Crashes", "Hangs", "DrawsAFinding"})
        self.assertEqual(names_with("passed", tally), {"NeedsTheContext", "ComesLast"})
        self.assertEqual(names_with("skipped", tally), {"Skips"})

    def test_a_shard_that_runs_out_of_time_fails(self) -> None:
        tally = run_shard("*Hangs:*ComesLast", seconds=0.3, patience=60)
        self.assertEqual(names_with("NOT RUN", tally), {"Hangs", "ComesLast"})
        self.assertFalse(tally.row("").passed)

    def test_a_row_passes_only_if_some_test_did(self) -> None:
        self.assertTrue(run_shard("*Skips:*ComesLast", 60, 60).row("").passed)
        self.assertFalse(run_shard("*Skips", 60, 60).row("").passed)
        self.assertFalse(run_shard("Nothing.*", 60, 60).row("").passed)
        self.assertFalse(run_shard("*ComesLast", 60, 60, PLANTED.with_name("missing")).row("").passed)


if __name__ == "__main__":
    unittest.main()
