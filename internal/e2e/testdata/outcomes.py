"""outcomes.py MODULE...: run some of the standard library's tests, and print each one's outcome."""

import contextlib
import sys
import unittest


class Outcomes(unittest.TestResult):
    def addSuccess(self, test: unittest.TestCase) -> None:
        passed.append(test)


passed: "list[unittest.TestCase]" = []
result = Outcomes()
with contextlib.redirect_stdout(sys.stderr):
    unittest.defaultTestLoader.loadTestsFromNames([f"test.{module}" for module in sys.argv[1:]]).run(result)
for test in passed:
    print(test.id(), "passed")
for outcome, tests in (("failed", result.failures), ("raised", result.errors), ("skipped", result.skipped)):
    for test, _ in tests:
        print(test.id(), outcome)
