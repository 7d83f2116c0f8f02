"""`bellglass doctor`."""

import json
import os

from rows import KVM, ROWS


def test_every_row_is_checked_and_a_missing_one_has_a_reason(each_world):
    checks = {check["check"]: check for check in each_world.json("doctor")}
    assert checks["row confined"]["ok"] and checks["row confined"]["needed"]
    assert checks["row process"]["ok"] and not checks["row process"]["needed"]
    assert all(check["ok"] or check["detail"] for check in checks.values())


def test_a_row_is_ok_only_if_a_session_starts_with_the_configured_sandbox(world):
    def confined(config, status):
        world.write(world.config / "config", config)
        checks = world.json("doctor", status=status)
        return next(check["detail"] for check in checks if check["check"] == "row confined")

    # No check of what is installed could foresee this.
    image = '[sandbox]\nimage = "./a \\"b\\".tar"\n'
    reason = confined(image, 1)
    assert f'{world.workspace}/a "b".tar' in reason
    assert reason in world.sh("true", status=125).stderr
    before = world.json("ls")
    assert confined("[vm]\nboot = cold\n", 0).startswith("a session ran: namespaces")
    assert world.json("ls") == before


def test_no_row_that_can_run_here_is_skipped(each_world):
    usable = {check["check"] for check in each_world.json("doctor") if check["ok"]}
    skipped = [row for row in ROWS if row.missing("user" if each_world.uid else "root")]
    assert [row for row in skipped if f"row {row.name}" in usable] == []
    if os.environ.get("CI"):
        assert [row for row in skipped if KVM not in row.needs] == []


def test_a_fault_names_its_place_and_fails(world):
    config = world.write(world.config / "config", "[sandbox]\nrwo = x\n")
    profile = world.write(world.config / "profiles/mine", "\n[home\n")
    checks = json.loads(world.run("doctor", "--json", status=1).stdout)
    faults = {check["check"]: check["detail"] for check in checks if not check["ok"]}
    assert f"{config}:2" in faults["config"]
    config.unlink()
    assert f"{profile}:2" in world.run("doctor").stdout


def workspace_check(world, *options):
    return next(check for check in world.json("doctor", *options) if check["check"] == "workspace")


def test_doctor_and_matrix_name_the_transport_that_a_session_gets(each_world):
    world = each_world
    for config in "", "[sandbox]\ntransport = synced\n":
        world.write(world.config / "config", config)
        session = world.start()
        [measured] = session.journal("isolation")
        session.run("stop")
        transport = measured["filesystem"]["transport"]
        assert workspace_check(world)["detail"].startswith(f"{transport}: ")
        assert f" {transport} " in world.run("matrix", "--row", "confined").stdout.splitlines()[1]
    assert transport == "synced" and "sandbox.transport" in workspace_check(world)["detail"]
    assert workspace_check(world, "--row", "process")["transport"] == "bare"


def test_the_matrix_shows_a_workspace_going_bare(world):
    shown = world.run("matrix", "--row", "confined", "--weaken", "workspace").stdout
    assert " -> bare " in shown.splitlines()[1]
    world.run("matrix", "--transport", "pigeon", status=2)
