"""`bellglass matrix` and --weaken."""

import json

import pytest
from harness import SOURCE
from rows import only, verdicts, world_of

FLIPS = {
    "host-network": {"network": "caller"},
    "home": {"filesystem": "exposed"},
    "docker-socket": {"filesystem": "exposed", "privilege": "host-root"},
    "host-pid": {"privilege": "exposed"},
    "privileged": {"privilege": "exposed"},
    "nesting": {"privilege": "nesting"},
}
APPLY = {
    "confined": ["host-network", "home", "docker-socket", "host-pid", "nesting"],
    "container": [word for word in FLIPS if word != "nesting"],
    "rootless": list(FLIPS),
    "gvisor": ["host-network", "home", "docker-socket"],
}
# Each weakened row takes two sessions, so every row is tried for one kind of user.
WEAKENED = [c for c in only(*APPLY) if c.values[0][1] == "user" or c.values[0][0].root_only]


def reached(row):
    return {tried["what"] for tried in row["reach"] if tried["result"] == "reached"}


@pytest.mark.parametrize("case", WEAKENED)
def test_each_weakening_flips_its_cells_and_no_others(program, case):
    row, who = case
    with world_of(program, who) as world:
        for word in APPLY[row.name]:
            (measured,) = world.json("matrix", "--row", row.name, "--weaken", word)
            assert measured["available"], measured["reason"]
            assert verdicts(measured["before"]) == row.expected
            assert verdicts(measured) == {**row.expected, **FLIPS[word]}, word
            assert all(measured[cell]["weak"] for cell in FLIPS[word])
            assert measured["weakened"] == [word]
            assert reached(measured["before"]) == set()


def test_the_canaries_are_found_where_nothing_hides_them(world):
    (row,) = world.json("matrix", "--row", "process")
    canaries = {"~/.ssh", "~/.aws", "the kubeconfig", "the Docker socket", "a localhost service"}
    assert canaries | {"the host's /proc", "the host's processes"} <= reached(row)
    assert not world.state.exists()


def test_a_row_that_cannot_run_gives_the_reason(world):
    (row,) = world.json("matrix", "--row", "container")
    assert (row["available"], row["filesystem"]) == (False, None)
    assert row["reason"] in world.run("matrix", "--row", "container").stdout
    assert "did you mean 'gvisor'" in world.run("matrix", "--row", "gvisr", status=2).stderr


def test_a_weakened_session_says_so_and_keeps_bellglass_hidden(world):
    world.write(world.home / "note", "real\n")
    done = world.sh("cat ~/note; ls -A ~/.local/state/bellglass", "--weaken", "home")
    assert done.stdout == "real\n" and "filesystem is exposed" in done.stderr
    assert world.sessions()[0].journal("isolation")[0]["weakened"] == ["home"]
    refused = world.sh("true", "--weaken", "privileged", status=125)
    assert "does not apply to the confined row" in refused.stderr


def test_a_broad_rw_turns_the_cell_and_a_narrow_one_does_not(world):
    narrow = world.write(world.home / "data/file", "").parent
    for path, verdict in (narrow, "own"), (world.home, "exposed"), ("/usr", "exposed"):
        world.sh("true", "--rw", path)
        assert world.sessions()[-1].journal("isolation")[0]["filesystem"]["verdict"] == verdict


def test_a_saved_matrix_is_shown_as_recorded(world):
    saved = (SOURCE / "tests/fixtures/matrix/1.json").read_text()
    world.write("saved.json", "\ufeff" + saved.replace("\n", "\r\n"))
    table = world.run("matrix", "--from", "saved.json").stdout
    assert "recorded" in table.splitlines()[0] and "own (gofer)" in table
    assert (
        "| gvisor | own (gofer) |" in world.run("matrix", "--from=saved.json", "--markdown").stdout
    )
    assert all(row["recorded"] for row in world.json("matrix", "--from", "saved.json"))


def test_a_saved_matrix_is_not_trusted(world):
    world.write("odd.json", json.dumps([{"row": "a|b\x1b[2J", "reason": "<img>"}]))
    shown = world.run("matrix", "--from", "odd.json", "--markdown").stdout
    assert "\x1b" not in shown and r"a\|b" in shown and r"\<img\>" in shown
    for text, error in (
        ('[{"row": "x", "version": 2}]', "newer"),
        ("[", "bad.json:1"),
        ("{}", "list"),
    ):
        world.write("bad.json", text)
        assert error in world.run("matrix", "--from", "bad.json", status=1).stderr
