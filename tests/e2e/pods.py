"""Gives a world the stand-in for kubectl, and looks at what bellglass made with it."""

import json
import shutil
from pathlib import Path

from harness import wait_until
from rows import Row

POD = Row("kubernetes", "own disk own shared unprivileged")


class StandIn:
    def __init__(self, world, config="", **behaviour):
        self.world, self.state = world, world.root / "cluster"
        source = Path(__file__).with_name("kubectl.py").read_text()
        world.write(world.root / "bin/kubectl", f"#!/usr/bin/python3 -IS\n{source}", 0o755)
        world.env["PATH"] = f"{world.root}/bin:{world.env['PATH']}"
        world.env["KUBECONFIG"] = str(world.write(self.state / "config", ""))
        world.write(world.config / "config", f"[kubernetes]\nimage = images.test/tools\n{config}\n")
        self.behave(**behaviour)

    def behave(self, **behaviour):
        """See kubectl.py for the names."""
        staged = self.world.write(self.state / "next", json.dumps(behaviour))
        shutil.move(staged, self.state / "cluster.json")

    def made(self, kind):
        """Each "job", "policy" or "pod", oldest first."""
        paths = sorted(self.state.glob(f"bellglass-*.{kind}"), key=lambda p: p.stat().st_mtime_ns)
        return [json.loads(path.read_text()) for path in paths]

    def change_pod(self, **members):
        pod = self.made("pod")[-1]
        for key, more in members.items():
            pod[key] |= more
        name = pod["metadata"]["name"].removesuffix("-pod")
        shutil.move(
            self.world.write(self.state / "next", json.dumps(pod)), self.state / f"{name}.pod"
        )
        return pod

    def exec_pid(self):
        return int((self.state / "exec").read_text())

    def wait_all_deleted(self):
        def left():
            jobs = self.state.glob("*.job")
            return [job.stem for job in jobs if not job.with_suffix(".deleted").exists()]

        wait_until(lambda: not left(), lambda: f"the deletion of {left()}")
