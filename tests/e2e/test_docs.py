"""The manual: its links lead somewhere, its reference is whole, and its claims name real tests."""

import re
import subprocess
import textwrap

from harness import SOURCE

README = SOURCE / "README.md"
PAGES = sorted(SOURCE.glob("docs/*/*.md"))
REFERENCE = SOURCE / "docs/reference"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Each as (file, anchor)."""
    found = re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text())
    return [(page.parent / path if path else page, anchor) for path, anchor in found]


def table_rows(page, heading):
    """The cells of each table row in a section of the reference, without the tables' heads."""
    section = (REFERENCE / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = re.findall(r"^\| (`.*) \|$", section, re.MULTILINE)
    return [line.split(" | ") for line in lines]


def first_column(page, heading):
    return {name for row in table_rows(page, heading) for name in re.findall("`(.*?)`", row[0])}


def flags(text):
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", text))


def supervisor_code():
    return "".join(file.read_text() for file in SOURCE.glob("session/supervisor/**/*.c"))


def declared(kind):
    """The names in the supervisor's tables of `struct op` or `struct topic`."""
    tables = re.findall(rf"struct {kind} \w+\[\] = (.*?);", supervisor_code(), re.DOTALL)
    return set(re.findall(r'"([\w-]+)"', "".join(tables)))


def test_the_reference_has_every_option_and_no_other(world):
    listed = re.findall(r"^  (-\S+)", world.run("--help").stdout, re.MULTILINE)
    assert flags(" ".join(first_column("commands.md", "Options"))) == set(listed)


def test_the_reference_has_every_config_key_once_and_beside_its_option(world):
    with_option = re.findall(
        r"^\| `--([\w-]+).*? \| `([\w.-]+)` \|", (REFERENCE / "commands.md").read_text(), re.M
    )
    documented = {*with_option, *((None, key) for key in first_column("config.md", "Keys"))}
    assert documented == {(key["option"], key["key"]) for key in world.json("config", "--keys")}


def test_the_reference_has_every_subcommand_with_its_flags(world):
    listing = world.run("--help").stdout.partition("\nSubcommands")[2].partition("\n\n")[0]
    names = re.findall(r"^  (\w[\w -]*?)  ", listing, re.MULTILINE)
    documented = {
        re.match(r"[a-z-]+( [a-z]+\b)?", usage)[0]: flags(usage)
        for usage in first_column("commands.md", "Subcommands")
    }
    assert set(documented) == set(names)
    for name in set(names) - {"run", "resume"}:  # Those two take the options.
        usage = world.run("help", *name.split()).stdout.partition("\n\n")[0]
        assert documented[name] == flags(usage), name


def test_the_reference_has_every_operation_topic_and_journal_type():
    assert first_column("protocol.md", "Operations") == declared("op")
    assert first_column("protocol.md", "Topics") == declared("topic") | {
        "notice",
        "journal",
        "exit",
    }
    types = set(re.findall(r'journal(?:_add)?\([\w>.-]+,\s+"([\w-]+)"', supervisor_code()))
    assert "start" in types and types <= first_column("protocol.md", "The journal")


def test_every_page_that_the_source_names_exists():
    folders = ["backends", "base", "keymaps", "mk", "scripts", "secrets", "session", "share", "tui"]
    files = [file for top in [*folders, "tests/lab"] for file in (SOURCE / top).rglob("*")]
    text = "".join(file.read_text(errors="replace") for file in files if file.is_file())
    named = re.findall(r"docs/[\w/-]+\.md", text)
    assert named and [page for page in named if not (SOURCE / page).exists()] == []


def test_the_architecture_has_every_process():
    tops = [SOURCE / top for top in ("tui", "session", "backends")]
    folders = [main.parent.relative_to(SOURCE) for top in tops for main in top.rglob("main.c")]
    page = (SOURCE / "docs/internals/architecture.md").read_text()
    assert [f for f in folders if f"| `{f}/` |" not in page] == []


def test_the_contributing_pages_examples_compile(tmp_path):
    page = (SOURCE / "docs/internals/contributing.md").read_text()
    blocks = map(textwrap.dedent, re.findall(r"```c\n(.*?) *```", page, re.DOTALL))
    files = {block.split()[1]: block for block in blocks}  # Each begins with its path.
    session = "session/supervisor/core/session.h"
    member = "struct session { struct helper *counter;"
    files[session] = (SOURCE / session).read_text().replace("struct session {", member)
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    sources = [path for path in files if path.endswith(".c")]
    options = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-fsyntax-only"]
    assert sources
    subprocess.run(["cc", *options, "-I.", f"-I{SOURCE}", *sources], cwd=tmp_path, check=True)


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [README, SOURCE / "CHANGELOG.md", *PAGES]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) <= {target for target, _ in links(README)}


def test_every_security_claim_names_a_test_that_exists():
    claims = (SOURCE / "docs/internals/security.md").read_text().partition("## Claims")[2]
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
