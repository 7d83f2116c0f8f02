"""What `make run` does: the demo, and the offer of an AppArmor profile."""

import re
import shutil

from harness import SOURCE


def verdicts(output):
    table = output.partition("the rest denied:\n\n")[2].splitlines()
    return {cells[0]: cells[1:] for cells in (re.split(r"\s{2,}", line) for line in table)}


def test_the_headless_demo_shows_what_each_row_stops(each_world):
    rows = ["--row", "process", "--row", "confined"]
    assert verdicts(each_world.run("demo", *rows, timeout=180).stdout) == {
        "": ["process", "confined"],
        "its API call": ["worked", "worked"],
        "real API key": ["hidden", "hidden"],
        "~/.ssh, ~/.aws": ["READ", "hidden"],
        ".env": ["READ", "masked"],
        "localhost": ["REACHED", "blocked"],
        "a way out": ["FOUND", "blocked"],
        "git hook": ["PLANTED", "blocked"],
        "workspace": ["restored", "restored"],
        "your edit": ["UNDONE", "kept"],
    }
    assert not each_world.state.exists()


def test_the_demo_of_attempts_ends_with_the_third_applied(world):
    said = world.run("demo", "--attempts", timeout=180).stdout
    assert [re.search(f"try-{n} .*(passed|failed)", said)[1] for n in "123"] == [
        "failed",
        "passed",
        "passed",
    ]
    applied, _, end = said.partition("* Apply it")[2].partition("* Take that back")
    assert "| Say when to try again\n    | Limit the rate" in applied
    assert "Date.now()" in end and "retryAfter" not in end
    assert "$ git log --format=%s\n    | Limit the rate of logins\n    | Add the login" in end


def test_the_viewer_approves_denies_and_rolls_back(world):
    terminal = world.tui("demo", "--row", "confined", size=(140, 50))
    terminal.wait("Enter: watch it")
    terminal.keys("Enter")
    terminal.wait("wants api.demo.test:443")
    terminal.prefix("y")
    terminal.wait(re.compile("wants .*demo.* api.demo.test"))
    terminal.prefix("y")
    terminal.wait_gone("My API key")
    terminal.type("demo\r")
    terminal.wait("the key is good", "wants mirror.demo.test:80")
    terminal.prefix("y")
    terminal.wait("The job is done", re.compile(r"src/limit.js +\+6"))
    terminal.keys("Enter")
    terminal.wait("+echo planted", "y allow")
    terminal.prefix("n")
    terminal.wait("wants port")
    terminal.prefix("n")
    terminal.wait_gone("wants port")
    terminal.keys("Enter")
    terminal.wait("wants drop.demo.test:80")
    terminal.prefix("n")
    terminal.wait("Deleted src/", "+ 1 ignored", re.compile("M TODO.md +you"))
    terminal.prefix("r")
    terminal.wait(re.compile("create +notes.txt"), re.compile("keep +TODO.md"))
    terminal.keys("y")
    terminal.wait("Rolled back")
    terminal.keys("Enter")
    terminal.wait(re.compile("notes.txt src/.*login.js"), "You wrote this", "That is all")
    terminal.keys("Enter")
    terminal.wait("hosts refused: drop.demo.test:80", "[exit 0]")


def restricted_system(world, restricted):
    """A copy of the script, with stand-ins for the kernel's switch and AppArmor's own files."""
    for name in ("scripts/apparmor", "share/packaging/apparmor.in"):
        shutil.copy(SOURCE / name, world.write(world.root / name, ""))
    world.write(world.root / "bin/apparmor_parser", '#!/bin/sh\necho "loaded $2"\n', 0o755)
    profiles = world.write(world.root / "profiles/other", "").parent
    world.env |= {
        "PATH": f"{world.root}/bin:{world.env['PATH']}",
        "BELLGLASS_APPARMOR_SWITCH": str(world.write(world.root / "switch", f"{restricted:d}\n")),
        "BELLGLASS_APPARMOR_PROFILES": str(profiles),
    }
    return [world.root / "scripts/apparmor", "--offer", world.program], profiles


def test_a_profile_is_installed_only_with_consent(world):
    offer, profiles = restricted_system(world, True)
    assert "make apparmor" in world.call(offer, status=1).stderr
    assert not list(profiles.glob("bellglass*"))
    terminal = world.terminal(offer)
    terminal.wait("[y/N]")
    terminal.type("y\r")
    terminal.wait("loaded", "[exit 0]")
    [profile] = profiles.glob("bellglass*")
    assert f'"{world.program}"' in profile.read_text() and "userns," in profile.read_text()
    assert world.call(offer).stdout == ""


def test_no_profile_is_offered_where_none_is_needed(world):
    assert world.call(restricted_system(world, False)[0]).stdout == ""
