"""A held request is answered once, whoever else answers it and whatever dies meanwhile."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from dice import SHORT, dice, rounds
from harness import wait_until


# Each turn has a new session, since a gate that soon dies 20 times in a row is given up.
@pytest.mark.parametrize("turn", range(1 if SHORT else 4))
def test_no_request_is_answered_twice(world, serve, turn):
    server, random = serve(tls=False), dice("requests", turn)
    session = world.start(*server.options)
    controls, allowed = [session.connect() for _ in range(3)], 0
    for number in range(min(rounds(4, 30), 30)):
        agent = session.spawn(f"curl -sm 60 {server.url}")
        [request] = wait_until(lambda: controls[0].get("pending"), "a request")
        [gate] = (pid for pid, name in session.processes().items() if name == "bellglass-gate")
        verbs = random.choices(["approve", "deny"], k=len(controls))
        verbs = verbs if number else ["approve"] * len(controls)
        with ThreadPoolExecutor() as pool:
            calls = [
                pool.submit(control.call, verb, id=request["id"], scope="once")
                for control, verb in zip(controls, verbs, strict=True)
            ]
            if number % 2:
                os.kill(gate, signal.SIGKILL)
        assert any("error" not in call.result() for call in calls) or number % 2
        # Later answers only edit the grants. If the gate dies, the connection goes with it.
        answers = [e["answer"] for e in session.journal("answer") if e["id"] == request["id"]]
        agent.wait()
        passed, allowed = len(server.requests) - allowed, len(server.requests)
        assert passed <= (answers[:1] == ["allow"]), answers
        assert passed or number % 2 or "deny" in verbs
        for grant in controls[0].get("grants"):
            controls[0].call("revoke", id=grant["id"])
