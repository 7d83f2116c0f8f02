"""Helpers are executed before the plan says whether they are needed."""

import collections


def helpers(session):
    names = collections.Counter(session.processes().values())
    return [names[f"bellglass-{name}"] for name in ("worker", "gate", "fileserver")]


def test_each_is_taken_over_and_none_is_left_over(world):
    usual = world.start("--transport", "served")
    assert helpers(usual) == [1, 1, 1]
    usual.run("stop")
    spare = world.start("--network", "none", "--weaken", "workspace")
    assert helpers(spare) == [1, 0, 0]
    assert "bellglass-files" not in spare.processes().values()  # As a zombie is named.


def test_the_list_of_changes_keeps_up_with_files_that_never_rest(world):
    session = world.start()
    control = session.connect()
    control.call("watch", topics=["changes"])
    session.spawn("for i in $(seq 6000); do echo $i >busy; sleep 0.01; done")
    for name in "abcdefg":
        world.write(name, "new\n")
        control.wait_event("changes", lambda data, n=name: n in [f["path"] for f in data["files"]])
