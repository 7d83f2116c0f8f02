"""The manual: its links lead somewhere, its claims name real tests, and its commands run."""

import re

from harness import SOURCE

README = SOURCE / "README.md"
PAGES = sorted(SOURCE.glob("docs/*.md"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Each as (file, anchor)."""
    found = re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text())
    return [(page.parent / path if path else page, anchor) for path, anchor in found]


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [README, *PAGES]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) <= {target for target, _ in links(README)}


def test_every_security_claim_names_a_test_that_exists():
    claims = (SOURCE / "docs/security.md").read_text().partition("## Claims")[2]
    named = re.findall(r"`(\w+_\w+)`", claims)
    files = [*SOURCE.glob("tests/*/test_*.py"), *SOURCE.glob("tests/unit/*.c")]
    code = "".join(file.read_text() for file in files)
    assert named and [name for name in named if f" {name}(" not in code] == []


def test_the_readmes_commands_work(world):
    """The first block is `make run` and `make test`, which .ci/run calls."""
    _, usage = re.findall(r"```sh\n(.*?)```", README.read_text(), re.DOTALL)
    world.write("notes", "mine\n")
    world.write(world.home / "bin/claude", "#!/bin/sh\necho edited >> notes\n", 0o755)
    path = f"{world.program.parent}:{world.home}/bin:{world.env['PATH']}"
    shown = world.host(usage, env={"PATH": path})
    assert "+edited" in shown and "unprivileged" in shown
    assert world.read("notes") == "mine\n"
