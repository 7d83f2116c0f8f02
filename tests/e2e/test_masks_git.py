"""Git inside, with masked files."""

import time

import pytest
from harness import wait_until
from test_masks import ENV, KEY, PASSWORD, TOKEN, safe

NEWER = TOKEN[::-1]


@pytest.fixture
def repo(world):
    world.write("app/.env", ENV)
    world.write("certs/server", KEY)
    world.write("code", "one\n")
    world.git_init()
    return world


def inside(world, script, *args, **options):
    return world.sh(f"set -e; {script}", *args, **options)


def test_git_sees_no_change_that_nobody_made(repo):
    repo.write(".env.big", ENV + "# padding\n" * 120_000)
    repo.host("git add -A; git commit -qm big")
    script = "touch app/.env certs/server .env.big; git status --porcelain; git diff; git add -A"
    assert inside(repo, script).stdout == ""
    assert repo.host("git status --porcelain") == ""


def test_the_filters_socket_hangs_up_on_nonsense_and_serves_many_gits(repo):
    nonsense = """if 1:
        import socket
        s = socket.socket(socket.AF_UNIX)
        s.connect("/run/bellglass/git-filter.sock")
        s.sendall(b"no frame of any kind")
        assert s.recv(1) == b""
    """
    hashes = "for i in $(seq 12); do git hash-object app/.env & done | sort -u"
    seen = inside(repo, f"python3 -c '{nonsense}'; {hashes}").stdout
    assert seen == repo.host("git rev-parse HEAD:app/.env")


def test_a_commit_gets_the_real_values(repo):
    script = "echo A=1 >> app/.env; echo note >> certs/server; git commit -qam edit; cat app/.env"
    assert safe(inside(repo, script).stdout)
    assert repo.host("git show HEAD:app/.env HEAD:certs/server") == f"{ENV}A=1\n{KEY}note\n"
    inside(repo, "mv app site; mv certs/server key; git add -A; git commit -qm moved")
    assert repo.host("git show HEAD:site/.env HEAD:key") == f"{ENV}A=1\n{KEY}note\n"
    assert repo.host("git status --porcelain") == ""


def test_checkout_rebase_and_stash_keep_the_file_real_and_masked(repo):
    script = """
        git checkout -qb side; sed -i s/3000/80/ app/.env; git commit -qam port
        git checkout -q main; cat app/.env; echo B=2 >> app/.env; git commit -qam more
        git rebase -q main side; echo C=3 >> app/.env; git stash -q; cat app/.env
        git stash pop -q; cat app/.env"""
    assert safe(inside(repo, script).stdout)
    assert repo.read("app/.env") == ENV.replace("3000", "80") + "B=2\nC=3\n"


def test_a_value_that_was_never_committed_comes_back_from_a_stash(repo):
    changed = ENV.replace(TOKEN, NEWER)
    repo.write("app/.env", changed)
    repo.write("new.env", f"A_KEY={NEWER}x\n")
    repo.write("new-key", KEY.replace(TOKEN, NEWER))
    seen = inside(repo, "git status --porcelain; git diff; git stash -qu").stdout
    assert " M app/.env" in seen and NEWER not in seen
    assert repo.read("app/.env") == ENV
    assert NEWER not in repo.host(f"cat {repo.state}/masks/*/*")
    assert NEWER not in inside(repo, "git stash pop -q; cat app/.env new*").stdout
    assert repo.read("app/.env") == changed
    assert repo.read("new.env") == f"A_KEY={NEWER}x\n"
    assert repo.read("new-key") == KEY.replace(TOKEN, NEWER)


def test_such_a_stash_that_the_host_applied_is_mended_by_a_save_inside(repo):
    repo.write("app/.env", ENV.replace(TOKEN, NEWER))
    inside(repo, "git stash -q")
    repo.host("git stash pop -q")
    assert NEWER not in inside(repo, "sed -i '' app/.env; cat app/.env").stdout
    assert repo.read("app/.env") == ENV.replace(TOKEN, NEWER)


STASH_TO_INDEX = {
    "checkout": "git checkout stash -- app/.env",
    "conflict": "echo three > code; git commit -qam three; git stash pop || git add code",
}


@pytest.mark.parametrize("transport", ["served", "synced"])
@pytest.mark.parametrize("way", STASH_TO_INDEX)
def test_such_a_stash_reaches_the_file_and_not_the_next_commit(repo, way, transport):
    repo.write("app/.env", ENV.replace(TOKEN, NEWER))
    script = f"echo two > code; git stash -q; {STASH_TO_INDEX[way]}; git commit --allow-empty -qm x"
    assert "app/.env is not staged" in inside(repo, script, "--transport", transport).stderr
    assert repo.host("git show HEAD:app/.env") == ENV
    assert repo.read("app/.env") == ENV.replace(TOKEN, NEWER)
    assert repo.host("git status --porcelain") == " M app/.env\n"


def test_a_checkout_of_committed_values_stays_staged(repo):
    repo.write("app/.env", ENV.replace(TOKEN, NEWER))
    repo.host("git commit -qam newer")
    inside(repo, "git checkout HEAD~ -- app/.env; git commit -qm back")
    assert repo.host("git show HEAD:app/.env") == repo.read("app/.env") == ENV


@pytest.mark.parametrize(
    "command",
    ["commit -am x", "add -A", "-C app commit -m x .env", "-c alias.c=commit c -a -m x", "add -p"],
)
def test_such_a_value_stops_a_commit_with_the_reason(repo, command):
    repo.write("app/.env", ENV.replace(TOKEN, NEWER))
    error = repo.sh(f"! yes | git {command}").stderr
    assert "app/.env has a placeholder for SHOP_TOKEN" in error
    assert repo.host("git status --porcelain; git log --format=%s") == " M app/.env\nfirst\n"


def test_other_files_can_be_committed_meanwhile(repo):
    repo.write("app/.env", ENV.replace(TOKEN, NEWER))
    script = """
        echo two >> code; git add code; git commit -qm app; echo three >> code
        git commit -q -m app code; echo MY_KEY=mine > my.env; git add my.env; git commit -qm mine"""
    inside(repo, script)
    assert repo.host("git status --porcelain; git show HEAD:my.env") == " M app/.env\nMY_KEY=mine\n"


def test_a_remotes_password_stays_real_and_with_its_host(repo):
    url = f"https://me:{PASSWORD}@mock.test/r"
    repo.host(f"git remote add origin {url}")
    script = """git remote add other https://other.test/r; git remote rename origin up
        git remote -v; ! git remote set-url up "$(git remote get-url up | sed s/mock/other/)" """
    assert safe(inside(repo, script).stdout)
    assert repo.host("git remote get-url up; git remote") == f"{url}\nother\nup\n"


@pytest.mark.parametrize("name", ["crypt", "git-crypt-team"])
def test_the_users_attributes_and_an_encrypting_filter_still_apply(world, name):
    world.write(world.home / ".config/git/attributes", "*.txt marked\n")
    world.git_init()
    for setting in ("clean base64", "smudge 'base64 -d'", f"required {name != 'crypt'}"):
        world.host(f"git config filter.{name}.{setting}")
    world.write(".gitattributes", f".env filter={name}\n")
    world.write(".env", ENV)
    world.host("git add -A; git commit -qm encrypted")
    script = """git check-attr marked a.txt; echo A=1 >> .env; git commit -qam more
        rm .env; git checkout -q .env; cat .env"""
    seen = inside(world, script).stdout
    assert "marked: set" in seen and safe(seen)
    assert world.host("git show HEAD:.env | base64 -d") == world.read(".env") == ENV + "A=1\n"


def test_ordinary_files_pass_the_filter_unchanged(repo):
    script = """head -c 3000000 /dev/urandom > big; : > empty; sha256sum big empty > /tmp/sums
        git add -A; git commit -qm more; rm big empty; git checkout -q .; sha256sum -c /tmp/sums"""
    inside(repo, script)
    assert repo.host("git status --porcelain; git fsck") == ""


def test_diffs_and_logs_have_the_files_own_placeholders(repo):
    repo.write("app/.env", ENV.replace(TOKEN, NEWER))
    repo.write("tls.key", KEY)
    repo.write("app/.env.example", "A_TOKEN=change-me\n")
    repo.host("git add -A; git commit -qm newer")
    script = "echo A=1 >> app/.env; git diff; git log -p -- app; git show; git blame app/.env"
    line, seen = inside(repo, f"grep SHOP_TOKEN app/.env; {script}").stdout.split("\n", 1)
    assert safe(seen) and NEWER not in seen and "PRIVATE KEY" in seen and "change-me" in seen
    assert f"\n+{line}\n" in seen and f"\n-{line}\n" not in seen and "\n+A=1\n" in seen


RAW = "git -c core.attributesFile=/dev/null"
AROUND_THE_FILTER = {
    "stash": "git stash -q; git cherry-pick -m1 stash",
    "library": f"{RAW} commit -qam raw",
    "lfs": f"""id=$(sha256sum < app/.env | cut -c-64)
        dir=.git/lfs/objects/$(echo $id | sed -E 's,(..)(..).*,\\1/\\2,'); mkdir -p $dir
        cp app/.env $dir/$id
        printf 'version https://lfs.test/v1\\noid sha256:%s\\n' $id > /tmp/pointer
        blob=$(git hash-object -w /tmp/pointer)
        git update-index --cacheinfo 100644,$blob,app/.env; {RAW} commit -qm pointer""",
}


@pytest.mark.parametrize(
    ("way", "transport"), [*((way, "served") for way in AROUND_THE_FILTER), ("library", "synced")]
)
def test_no_branch_gets_a_placeholder_that_passed_no_filter(repo, way, transport):
    repo.write("app/.env", ENV.replace(TOKEN, NEWER))
    script = f"cp app/.env notes; git add notes; git commit -qm notes; {AROUND_THE_FILTER[way]}"
    said = repo.sh(script, "--transport", transport, status=None).stderr
    assert "app/.env was refused: a commit would have a placeholder in place of" in said
    assert repo.host("git log -1 --format=%s; git show HEAD:app/.env") == f"notes\n{ENV}"


def test_a_placeholder_is_found_behind_a_merge_and_in_an_earlier_sessions_commit(repo):
    repo.write("app/.env", ENV.replace(TOKEN, NEWER))
    repo.sh(
        f"""set -e; {RAW} add app/.env
        bad=$(git commit-tree -m bad -p HEAD $(git write-tree)); git read-tree HEAD
        git tag mended $(git commit-tree -m mended -p $bad HEAD^{{tree}})
        git tag good $(git commit-tree -m good -p HEAD HEAD^{{tree}})"""
    )
    # A file's time tells sessions apart only to the second.
    ended = int(time.time())
    wait_until(lambda: time.time() > ended + 1.05, "the next second")
    merge = "git update-ref HEAD $(git commit-tree -m merge -p HEAD -p {} HEAD^{{tree}})"
    moves = ["git update-ref HEAD mended", merge.format("mended"), merge.format("good")]
    assert repo.sh("; ".join(f"{move}; echo $?" for move in moves)).stdout == "128\n128\n0\n"
