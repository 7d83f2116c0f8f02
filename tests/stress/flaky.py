"""usage: flaky.py TIMES [PYTEST-ARGUMENT...]

Runs the end-to-end tests that many times while every core is kept busy, and lists those that
failed. Each run's output is kept in the build directory.
"""

import collections
import contextlib
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

LOGS = Path(os.environ["BELLGLASS_BUILD"]) / "flaky"
# It ends when its parent does, however that happens.
BUSY = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(10**6))"


@contextlib.contextmanager
def load():
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            busy = subprocess.Popen([sys.executable, "-c", BUSY, str(os.getpid())])
            stack.enter_context(busy)
            stack.callback(busy.kill)
        yield


def failures(number, arguments):
    report, log = LOGS / f"{number}.xml", LOGS / f"{number}.log"
    command = [sys.executable, "-m", "pytest", f"--junitxml={report}", *arguments]
    with log.open("w") as output:
        status = subprocess.run(command, stdout=output, stderr=output, check=False).returncode
    if status not in (0, 1):
        sys.exit(f"pytest did not run the tests; see {log}")
    return {
        f"{case.get('classname').replace('.', '/')}.py::{case.get('name')}"
        for case in ElementTree.parse(report).iter("testcase")
        if case.find("failure") is not None or case.find("error") is not None
    }


def main(times, arguments):
    LOGS.mkdir(exist_ok=True)
    runs = collections.defaultdict(list)
    with load():
        for number in range(1, times + 1):
            failed = failures(number, arguments)
            print(f"run {number} of {times}: {len(failed)} failed", flush=True)
            for name in failed:
                runs[name].append(number)
    for name, numbers in sorted(runs.items()):
        how = "always" if len(numbers) == times else f"in {len(numbers)} of {times} runs"
        print(f"{name} failed {how}; see {LOGS}/{numbers[0]}.log")
    return 1 if runs else 0


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isdigit():
        sys.exit(__doc__)
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
