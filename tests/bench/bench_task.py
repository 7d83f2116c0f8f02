"""A whole task by the real Claude Code: bare, in bellglass and in sandbox-runtime.

The model is the mock of tests/agents, which answers at once. It has the agent look around a C
project, build it, see a test fail, mend the fault, test again and commit. Each run is timed from
outside, start to exit, in a fresh clone, so bellglass has never seen the files.
"""

import itertools
import json
import os
import statistics
import sys
from pathlib import Path

from bench_session import copy_srt
from figures import Figure, elapsed_ms
from servers import Authority

sys.path.append(str(Path(__file__).resolve().parents[1] / "agents"))

from agents import AGENTS, Model, environment

ORDINARY_USER = True
CLAUDE = AGENTS[0]
MODULES, CASES_EACH = 20, 5
# For each size, how many times as large the project is, and how many rounds are timed.
SIZES = json.loads(os.environ.get("BELLGLASS_BENCH_TASK", "[[1, 5], [10, 1]]"))
CLONES = (f"clone{number}" for number in itertools.count())

SCRIPT = [
    "git status --short && git log --oneline && ls",
    "rg -n 'long module0\\(' .",
    "head -n 20 src/module0.c",
    "make -s -j$(nproc)",
    "make -s check || true",
    "sed -i 's/n + 1; /n; /' src/module0.c",
    "make -s -j$(nproc) && make -s check",
    "git diff",
    "git commit -qam 'Mend module0' && git status --short",
]
MAKEFILE = """CFLAGS = -O2 -Wall -MMD
calculate: $(patsubst %.c,%.o,$(wildcard src/*.c))
\t$(CC) -o $@ $^
check: calculate
\t@sh tests/run
-include $(wildcard src/*.d)
"""
# Like many C projects' suites, it is short processes that write logs into the tree.
RUN_TESTS = """failed=0
for case in tests/cases/*; do
    log=logs/$(basename $case)
    mkdir -p $log
    ./calculate <$case/input >$log/stdout 2>$log/stderr
    if cmp -s $case/output $log/stdout; then rm -r $log; else failed=$((failed + 1)); fi
done
echo "$failed failed"
test $failed = 0
"""


def plant(world, modules):
    world.write("Makefile", MAKEFILE)
    world.write("tests/run", RUN_TESTS)
    world.write(".gitignore", "*.o\n*.d\n/calculate\n/logs\n")
    world.write("src/common.h", "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n")
    names = [f"module{number}" for number in range(modules)]
    for number, name in enumerate(names):
        rest = "".join(
            f"int {name}_{n}(char *s) "
            f'{{ int t = 0; while (*s) t += printf("%d", *s++ * {n}); return t; }}\n'
            for n in range(60)
        )
        result = f"{number} * n" if number else "0 * n + 1"
        first = f"long {name}(long n) {{ return {result}; }}"
        world.write(f"src/{name}.c", f'#include "common.h"\n{first}\n{rest}')
        for case in range(CASES_EACH):
            world.write(f"tests/cases/{name}-{case}/input", f"{number} {case}\n")
            world.write(f"tests/cases/{name}-{case}/output", f"{number * case}\n")
    world.write(
        "src/main.c",
        '#include "common.h"\n'
        + "".join(f"long {name}(long);\n" for name in names)
        + f"static long (*const all[])(long) = {{ {', '.join(names)} }};\n"
        'int main(void) { long m, n; return scanf("%ld %ld", &m, &n) != 2 ||'
        ' printf("%ld\\n", all[m](n)) < 0; }\n',
    )
    world.host("rm -rf .git")
    world.git_init()


class Contenders:
    """Each reaches the model over TLS. Only bellglass can lead its real name to the mock."""

    def __init__(self, world):
        self.world = world
        ca = Authority(world.root)
        self.model = Model(world, ca, CLAUDE.host, *SCRIPT)
        port = Model(world, ca, "localhost", *SCRIPT).port
        self.env = environment(world, CLAUDE)
        self.direct = {
            **self.env,
            CLAUDE.url_variable: f"https://localhost:{port}",
            "NODE_EXTRA_CA_CERTS": ca.path,
            # As the profile has it.
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }
        # The proxy is its only way out, to the host's loopback too.
        self.srt = [copy_srt(world), "env", "NO_PROXY=", "no_proxy="]
        writable = [".", "/tmp", str(world.home / ".claude"), str(world.home / ".claude.json")]
        settings = {
            "network": {"allowedDomains": ["localhost"], "deniedDomains": []},
            "filesystem": {"denyRead": [], "allowWrite": writable, "denyWrite": []},
        }
        world.write(world.home / ".srt-settings.json", json.dumps(settings))

    def time(self, before, env):
        world, clone = self.world, self.world.home / next(CLONES)
        world.call(["git", "clone", "-q", "--no-hardlinks", world.workspace, clone])
        argv = [*before, CLAUDE.name, *CLAUDE.headless]
        asked = len(self.model.turns())
        taken = elapsed_ms(lambda: world.call(argv, env=env, cwd=clone, timeout=900))
        results = [str(turn["last_result"]) for turn in self.model.turns()[asked:]]
        assert [r for r in results if " failed" in r][-1] == "0 failed", results
        assert any(f"{CASES_EACH} failed" in result for result in results), results
        assert world.host("git log -1 --format=%s", cwd=clone) == "Mend module0\n", results
        return taken

    def round(self):
        return (
            self.time([], self.direct),
            self.time([self.world.program, *self.model.options], self.env),
            self.time(self.srt, self.direct),
        )


def measure(world):
    contenders = Contenders(world)
    plant(world, 1)
    contenders.round()  # Warms the caches, and lets the agent set up its home.
    for size, rounds in SIZES:
        plant(world, MODULES * size)
        times = zip(*(contenders.round() for _ in range(rounds)), strict=True)
        bare, ours, srt = map(statistics.median, times)
        what = f"A whole task, {MODULES * size} sources, {MODULES * size * CASES_EACH:,} tests"
        yield Figure(what, ours, "ms", "bare", bare, at_most=1.05)
        yield Figure(what, ours, "ms", "srt", srt)
