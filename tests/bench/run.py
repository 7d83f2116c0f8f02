"""Runs the benchmarks and prints one table. Arguments choose among them: `start` is bench_start.py.

Each module has measure(world), which yields Figures. With ORDINARY_USER, root runs it as one.
"""

import contextlib
import importlib
import os
import sys
import tempfile
import traceback
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from figures import print_table  # noqa: E402
from harness import World, ordinary_user, stage  # noqa: E402


def main():
    names = sys.argv[1:] or [p.stem[len("bench_") :] for p in sorted(HERE.glob("bench_*.py"))]
    figures, failed = [], []
    with tempfile.TemporaryDirectory(prefix="bg-bench-") as folder:
        os.chmod(folder, 0o755)
        program = stage(Path(folder) / "bin")
        for name in names:
            try:
                module = importlib.import_module(f"bench_{name}")
                lowered = os.getuid() == 0 and getattr(module, "ORDINARY_USER", False)
                with contextlib.closing(World(program, lowered and ordinary_user())) as world:
                    for figure in module.measure(world):
                        print(f"measured: {figure.what}", file=sys.stderr)
                        figures.append(figure)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    print_table(figures)
    if failed:
        sys.exit(f"could not measure: {', '.join(failed)}")


if __name__ == "__main__":
    main()
