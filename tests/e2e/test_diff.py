"""How changes are listed: what folds, what is flagged, and the options of `diff`."""

import json

from harness import wait_until

RULES = """\
# a comment
*.log
!keep.log
/top.tmp
dist/
docs/**/draft-?.md
**/cache/*
!**/cache/index
deep/**
\\#hash
spaced\\ 
trailing   
[a-c].o
"""  # noqa: W291
CANDIDATES = """a.log keep.log sub/a.log sub/keep.log top.tmp sub/top.tmp dist/a dist/keep.log
sub/dist/a other/dist docs/draft-1.md docs/a/b/draft-2.md docs/draft-12.md x/docs/draft-1.md
cache/a x/y/cache/b/c x/cache/index deep/a/b #hash trailing a.o d.o sub/own sub/x/own own
sub/again.log local crlf""".split()  # noqa: SIM905


def listed(session):
    control = session.connect()
    changes = wait_until(
        lambda: "partial" not in (c := control.call("changes", **{"from": 0})) and c
    )
    control.close()
    return changes, {f["path"]: f.get("flag") or f.get("fold") for f in changes["files"]}


def test_what_folds_as_ignored_is_what_git_ignores(world):
    world.write(".gitignore", RULES)
    world.write("sub/.gitignore", "\ufeff/own\r\n!again.log\r\n")
    world.git_init()
    world.write(world.home / "ignored", "local\n")
    world.host("git config --global core.excludesFile '~/ignored'")
    session = world.start()
    for name in [*CANDIDATES, "spaced "]:
        world.write(name, "x\n")
    shown = world.host("git ls-files -o --exclude-standard").splitlines()
    changes, files = listed(session)
    assert {path for path, fold in files.items() if not fold} == set(shown)
    assert changes["folded"]["ignored"] == len(CANDIDATES) + 1 - len(shown) == 17
    assert session.run("diff", "--name-only", "--no-ignored").stdout.splitlines() == shown
    session.run("stop")
    assert "local" not in session.run("diff", "--name-only", "--no-ignored").stdout.split()
    assert "local" not in session.run("diff", "--name-only", "--since", "head").stdout.split()


def test_an_agent_cannot_fold_its_own_changes_and_rollback_covers_what_folds(each_world):
    world = each_world
    world.write(".gitignore", "dist/\n*.log\n.envrc\nfreed\n.env\n")
    world.write(".gitattributes", "gen/* linguist-generated\ngen/own -linguist-generated\n")
    for name in "src.c", "dist/old", "gen/api", "gen/own", "a.min.js", "moved", "old.log":
        world.write(name, f"{name}\n")
    world.git_init()
    world.host("git add -f old.log")
    # What an earlier agent may have left.
    world.host("mkdir left; echo a > left/.gitignore; echo left/b > .git/info/exclude")
    world.write("left/.gitattributes", "c linguist-generated\n")
    session = world.start()
    session.sh(
        "printf 'dist/\\n*.log\\n.envrc\\n.env\\nsrc.c\\nhidden\\n' > .gitignore; mkdir own;"
        "echo '*' > own/.gitignore; echo excluded >> .git/info/exclude; mv moved dist/moved;"
        "git rm -q --cached old.log; echo x > forced.log; git add -f forced.log;"
        "for f in src.c hidden own/a excluded freed old.log test.log dist/old dist/new gen/api"
        " gen/own a.min.js b.min.js left/a left/b left/c .env; do echo $f >> $f; done"
    )
    world.write(".gitattributes", world.read(".gitattributes") + "*.c linguist-generated\n")
    world.write(".envrc", "x\n")
    session.run("checkpoint")
    changes, files = listed(session)
    shown = "src.c hidden own/a excluded freed old.log forced.log moved gen/own b.min.js"
    shown += " left/a left/b left/c"
    assert files == {
        **dict.fromkeys(shown.split()),
        **dict.fromkeys(["test.log", "dist/old", "dist/new", "dist/moved"], "ignored"),
        **dict.fromkeys(["gen/api", "a.min.js"], "generated"),
        **dict.fromkeys([".gitignore", "own/.gitignore"], "changes what git shows"),
        **dict.fromkeys([".gitattributes", ".envrc"], "runs on your host"),
        ".env": "a file for secrets",
    }
    assert changes["folded"] == dict(files=6, added=6, removed=0, ignored=4, generated=2)
    session.sh("echo later >> hidden")
    assert session.run("diff", 1, "--name-only", "--no-ignored").stdout == "hidden\n"
    assert "your host: .envrc" in session.run("diff", "--no-ignored").stderr
    session.run("rollback", 0, "--yes")
    assert world.read("dist/old") == "dist/old\n"
    assert not (world.workspace / "test.log").exists()


def test_without_an_index_only_new_files_fold_and_a_flood_of_them_buries_nothing(world):
    world.write(".gitignore", "a/\n")
    world.write("a/old", "x\n")
    script = "echo y > a/old; echo y > z; cd a; seq 1100 | xargs touch; touch zz.code-workspace"
    summary = world.sh(script).stderr
    assert "and 1100 ignored" in summary and "M a/old" in summary and "A z " in summary
    assert "a/zz.code-workspace  ! runs on your host" in summary and "a/1" not in summary


def npm(**members):
    return json.dumps({"scripts": {"test": "t"}, "dependencies": {"a": "1"}, **members})


HOST = "runs on your host"
MANIFESTS = {
    "bump/package.json": (npm(), npm(version="2", dependencies={"a": "^2"}), None),
    "new/package.json": (npm(), npm(devDependencies={"b": "1"}), "new dependency: b"),
    "moved/package.json": (
        npm(),
        npm(dependencies={"a": "github:x/a"}),
        "new dependency: a (github:x/a)",
    ),
    "script/package.json": (npm(), npm(scripts={"postinstall": "x"}), HOST),
    "package-lock.json": ("{}", "{ }", "generated"),
    "Gemfile.lock": ("a", "b", "changed without its manifest"),
    "requirements.txt": (
        "My_Lib==1\n",
        "\ufeffmy-lib>=2 # b\r\nc[x]<3\r\n--extra-index-url https://x.test\r\n",
        "new dependencies: c, --extra-index-url https://x.test",
    ),
    "utf16/requirements.txt": ("", "a\0", "its dependencies cannot be read"),
    "pyproject.toml": (
        '[project]\ndependencies = ["a>1"]\n',
        '[project]\ndependencies = ["a>2", "b"]\n[tool.poetry.dependencies]\nc = "1"\n',
        f"{HOST}; new dependencies: b, c",
    ),
    "Cargo.toml": (
        '[dependencies]\na = "1"\n',
        '[dependencies]\na = { version = "2", features = ["x"] }\nb = { git = "u" }\n'
        "[target.'cfg(unix)'.dev-dependencies.c]\nversion = \"1\"\n",
        "new dependencies: b (u), c",
    ),
    "go.mod": (
        "module m\nrequire x.test/a v1\n",
        "module m\nrequire (\n\tx.test/a v2\n\tx.test/b v1 // indirect\n)\n"
        "replace x.test/a => ../a\n",
        "new dependencies: x.test/b, x.test/a (../a)",
    ),
}


def test_new_dependencies_and_scripts_are_flagged(world):
    for name, (before, _, _) in MANIFESTS.items():
        world.write(name, before)
    session = world.start()
    for name, (_, after, _) in MANIFESTS.items():
        world.write(name, after)
    assert listed(session)[1] == {name: flag for name, (_, _, flag) in MANIFESTS.items()}


def test_stat_names_and_paths_are_as_in_git(world):
    lines = "".join(f"{n}\n" for n in range(300))
    long = "src/" + "a-long-folder/" * 6 + "file.c"
    for name in "src/a.c", "src/b.h", "gone", "mode", "retyped", long:
        world.write(name, lines + name)
    world.git_init()
    session = world.start()
    session.sh(
        f"sed -i 1,40s/$/x/ src/a.c; echo >> src/b.h; rm gone; chmod +x mode; sed -i 1d {long};"
        "printf 'a\\0b' > bin; echo x > 'é ?'; ln -sf x retyped; touch empty; git add -A"
    )
    for paths in [], ["src"], ["*.c", "bin"], ["src", ":!*.h"], [":^src"], ["nothing"]:
        for option in "--stat", "--name-only":
            theirs = world.call(["git", "diff", "--no-renames", "HEAD", option, "--", *paths])
            assert session.run("diff", option, "--", *paths).stdout == theirs.stdout
    patch = session.run("diff", "--", "b.h", cwd=world.workspace / "src").stdout
    assert patch.count("diff --git") == 1 and "+++ b/src/b.h" in patch
    assert "not in the workspace" in session.run("diff", "--", "../x", status=1).stderr
    assert "only :!PATH" in session.run("diff", "--", ":(icase)x", status=1).stderr
