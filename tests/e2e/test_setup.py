"""The user's configuration for git, ssh and package tools, inside."""

import shutil
import socket
import subprocess

import pytest
from harness import SOURCE
from rows import ROOT
from test_found import KEY, allowing, approve_use
from test_secrets import CURL, credentials

EVERYTHING = "grep -Rs '' ~/.[a-z]* /run/bellglass/config /run/bellglass/gitattributes; env"


def home(world, path, text, mode=None):
    return world.write(world.home / path, text, mode)


def script(world, path, text):
    return home(world, path, f"#!/bin/sh\n{text}\n", 0o755)


def missed(world):
    checks = world.json("doctor", status=None)
    return "\n".join(c["detail"] for c in checks if c["check"] == "your set-up")


def test_copies_can_be_written_and_last_for_one_session(each_world):
    world = each_world
    world.git_init()
    npmrc = home(world, ".npmrc", "\ufeffignore-scripts=true\r\n")
    home(world, ".ssh/config", "Include conf.d/*\nHost *\n  User all\n")
    home(world, ".ssh/conf.d/work", "Host work\n  HostName mock.test\n")
    change = """git config --global user.name Other; echo a=b >> ~/.npmrc; echo x > ~/.yarnrc
        mkdir -p ~/.cargo; echo x > ~/.cargo/config.toml; git config user.name; cat ~/.npmrc
        ssh -G work | grep -E '^(user|hostname) '; sed -i s/true/false/ ~/.npmrc"""
    seen = "Other\nignore-scripts=true\na=b\nuser all\nhostname mock.test\n"
    assert world.sh(change).stdout == seen
    look = "git config user.name; cat ~/.npmrc ~/.yarnrc ~/.cargo/config.toml; true"
    assert world.sh(look).stdout == "Test\nignore-scripts=true\n"
    assert "a=b" not in npmrc.read_text()


def test_a_running_session_shares_no_copy(world):
    world.git_init()
    first = world.start()
    first.sh("git config --global user.name Other")
    assert world.sh("git config user.name").stdout == "Test\n"
    assert first.sh("git config user.name").stdout == "Other\n"


def test_every_git_setting_arrives_as_it_is(world):
    config = r"""[alias]
        say = "!f() { echo \"a\\b #;\"; }; f"
        two = "x\ny"
        [url "https://a.test/\"x.y"]
        insteadOf = a:
        insteadOf = b:
        [core]
        ignorecase
        pager =
        hooksPath = /dev/null
    """
    home(world, ".config/git/config", config)
    done = world.sh("git config --global --list")
    assert (done.stdout, done.stderr) == (world.host("git config --global --list"), "")


def test_hooks_and_filters_run_and_their_keys_stay_out(world):
    home(world, "kinds", "*.up filter=up\n")
    world.git_init()
    script(world, "dots/check", "echo no commits; exit 1")
    script(world, "tools/up", "tr a-z A-Z")
    home(world, "tools/key", KEY)
    world.host("""mkdir ~/hooks; ln -s ~/dots/check ~/hooks/pre-commit
        git config --global core.hooksPath '~/hooks'
        git config --global core.attributesFile '~/kinds'
        git config --global filter.up.clean '~/tools/up ~/tools/key'""")
    done = world.sh("""echo a > f.up; git add f.up; git show :f.up; cat ~/tools/key
        ! touch ~/hooks/x && ! git commit -m x""")
    assert done.stdout == "A\n"
    assert "no commits" in done.stderr


@pytest.mark.parametrize("path", ["~/.ssh", "~", "~/.aws/hooks"])
def test_no_setting_leads_to_a_credential(world, path):
    for planted in (".ssh/id", ".aws/hooks/x"):
        home(world, planted, KEY)
    home(world, ".aws/credentials", "[default]\nplain = canary\n")
    config = f"[core]\nhooksPath = {path}/\n[include]\npath = .aws/credentials\n"
    home(world, ".gitconfig", config)
    home(world, ".ssh/config", "Include ~/.aws/credentials\n")
    done = world.sh(EVERYTHING)
    assert KEY not in done.stdout
    assert "canary" not in done.stdout
    assert "core.hookspath names" in done.stderr


@pytest.mark.parametrize("path", ["~/.ssh", "~/dots"])
def test_credentials_that_are_linked_in_are_credentials_too(world, path):
    home(world, "dots/ssh/id", KEY)
    home(world, "dots/ssh/config", "Include ~/dots/ssh/more\n")
    home(world, "dots/ssh/more", "Host kept\n")
    home(world, ".gitconfig", f"[core]\nhooksPath = {path}\n")
    world.host("ln -s dots/ssh ~/.ssh")
    seen = world.sh(f"cat ~/dots/ssh/id; {EVERYTHING}").stdout
    assert KEY not in seen
    assert "Host kept" in seen


def test_a_command_brings_no_key_and_no_script_that_holds_one(world):
    world.host("mkdir ~/t; ssh-keygen -qt ed25519 -N '' -f ~/t/id; chmod 700 ~/t/id")
    home(world, "t/pass", "canary", 0o700)
    script(world, "t/post", f"API_TOKEN={KEY}1a2B3c4D5e6F7g8H9i0J")
    script(world, "t/fine", "token=$(echo kept)")
    for name in ("ask", "pnpm", "cargo"):
        script(world, f"t/{name}", "echo canary")
    config = """[core]
        sshCommand = ssh -i ~/t/id
        askPass = ~/t/ask
        [alias]
        a = !~/t/post ~/t/pass && ~/t/fine
        b = !sshpass -p canary git push
    """
    home(world, ".gitconfig", config)
    home(world, ".npmrc", f"//a.test/:tokenHelper={world.home}/t/pnpm\n")
    home(world, ".cargo/config.toml", f'[registry]\ncredential-provider = "{world.home}/t/cargo"\n')
    assert world.sh("ls ~/t; grep -s canary ~/.gitconfig; true").stdout == "fine\n"


def test_dotfiles_that_an_agent_edited_choose_no_mount(world):
    home(world, "private/notes", "canary\n")
    edit = "printf '[core]\\nhooksPath = ~/private\\nattributesFile = ~/private/notes' > g"
    edit += "; printf '\\nhooksPath = ~/webhooks' >> g; ln -s ~/private/notes n"
    home(world, "webhooks/notes", "canary\n")
    world.sh(f"{edit}; echo 'Include ~/private/notes' > s")
    world.host("""cd; mkdir other .ssh; ln -s project/g .gitconfig; ln -s project/n .npmrc
        ln -s ../project/s .ssh/config""")
    look = f"cat ~/private/* ~/webhooks/*; {EVERYTHING}"
    assert "canary" not in world.sh(look, "-C", "../other").stdout


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_commits_a_pointer(world):
    world.write(".gitattributes", "*.bin filter=lfs -text\n")
    world.git_init()
    world.host("git lfs install")
    commit = "echo big > a.bin; git add a.bin; git commit -qm x; git show HEAD:a.bin"
    done = world.sh(commit, "--env", "GIT_CONFIG_NOSYSTEM=1")
    assert done.stdout.startswith("version https://git-lfs")


def test_an_include_for_a_nested_repository_applies(world):
    home(world, "work.inc", f"[user]\nemail = work@example.test\n[github]\ntoken = {KEY}\n")
    home(world, ".gitconfig", '[includeIf "gitdir:./project/a/"]\npath = work.inc\n')
    world.host("git init -q a; git init -q b")
    look = "for d in a b; do git -C $d config user.email; done; true"
    assert world.sh(look).stdout == world.host(f"set +e; {look}") == "work@example.test\n"
    assert KEY not in world.sh(EVERYTHING).stdout


def test_secrets_are_masked_everywhere_and_the_rest_is_kept(world):
    tool = script(world, "store/8f3kq0z7x1m9b2v6c4n5l0a8s7d6g3h1/keptB", "true")
    files = {
        ".gitconfig": f'[http "https://a.test"]\nextraHeader = Authorization: Basic {KEY}\n'
        f'[url "https://u:{KEY}@a.test/"]\ninsteadOf = kept0\n'
        f"[sendemail]\nsmtpPass = canary\n[hub]\nlogin = ghp_canary1a2B3c4D5e6F7g8H9i0J\n"
        "[alias]\nauth = kept9\nup = !curl --token canary\n",
        ".npmrc": f"//a.test/:_authToken={KEY}\nregistry=kept1\n",
        ".yarnrc": '"//a.test/:_password" "canary"\nregistry "kept2"\n',
        ".yarnrc.yml": "npmAuthToken: canary\nnpmAuthIdent: me:canary\nnodeLinker: kept3\n",
        ".config/pip/pip.conf": "[global]\nindex-url = https://u:canary@kept4.test\n"
        "extra-index-url = https://1a2B3c-canary4D5e6F7g8H@b.test\n",
        "rust/config.toml": '[registry]\ntoken = "canary"\ndefault = "kept5"\n'
        'global-credential-providers = ["keptA"]\n'
        f'[build]\nrustc = "{tool}"\n',
        ".ssh/config": "# root's is canary\nHost kept6 # canary\nSetEnv API_TOKEN=canary\n"
        "RemoteCommand echo 'a #keptC'\n"
        "ProxyCommand sshpass -p canary ssh jump\n",
    }
    for path, text in files.items():
        home(world, path, text)
    env = {
        "CARGO_HOME": world.home / "rust",
        "CARGO_REGISTRY_TOKEN": "canary",
        "UV_INDEX_URL": "https://u:canary@kept7.test",
        "PIP_INDEX_URL": "https://canary@e.test",
        "GOPROXY": "kept8",
    }
    done = world.sh(EVERYTHING, env=env)
    stored = world.host("grep -rs '' ~/.cache ~/.local; true")
    for secret in (KEY, "canary"):
        assert secret not in done.stdout + done.stderr + stored
    assert [n for n in "0123456789ABC" if f"kept{n}" not in done.stdout] == []
    assert "kept1" not in world.sh(EVERYTHING, "--hide", "~/.npmrc").stdout


def test_a_token_in_the_home_is_swapped_at_its_host_once_approved(world, serve):
    server = serve()
    home(world, ".npmrc", f"//mock.test/:_authToken={KEY}\n")
    fetch = f'{CURL} -H "Authorization: Bearer $(cut -d= -f2 ~/.npmrc)" {server.url}'
    approve_use(world.start(*allowing(server)), fetch)
    assert credentials(server) == [f"Bearer {KEY}"]


@pytest.mark.slow
def test_npm_has_its_settings_and_its_granted_token(world, serve):
    server = serve()
    lines = "registry=https://mock.test/npm/\n//mock.test/npm/:_authToken=${NPM_TOKEN}\n"
    home(world, ".npmrc", f"{lines}ignore-scripts=true\nupdate-notifier=false\ncafile=/gone\n")
    world.write("package.json", '{"scripts": {"postinstall": "touch ran"}}')
    run = "npm install --no-audit >&2; npm whoami >&2; npm config set fund=false; npm get fund"
    done = world.sh(run, *server.options, "--grant", "NPM_TOKEN@mock.test", env={"NPM_TOKEN": KEY})
    assert done.stdout == "false\n"
    assert set(credentials(server)) == {f"Bearer {KEY}"}
    assert not (world.workspace / "ran").exists()


def test_what_is_left_out_is_said_once_and_listed(world):
    home(world, ".gitconfig", "[credential]\nhelper = store\n[commit]\ngpgsign\n")
    home(world, ".npmrc", "https-proxy=http://localhost:1\ncache=/srv/npm\nfund=false\n")
    done = world.sh("cat ~/.gitconfig ~/.npmrc")
    assert done.stdout == "fund=false\n"
    for word in ("credential helper", "does not sign", "https-proxy", "--rw"):
        assert word in done.stderr
        assert word in missed(world)
    assert world.sh("true").stderr == ""
    world.host("rm ~/.gitconfig ~/.npmrc")
    world.sh("true")
    assert missed(world) == ""


def test_a_request_names_the_host_behind_an_ssh_alias(world):
    home(world, ".ssh/config", "Host work\n  HostName mock.test\n  ControlPath ~/.ssh/s/%C\n")
    session = world.start()
    session.spawn("git ls-remote work:r")
    (request,) = session.wait_pending()
    assert (request["host"], request["port"]) == ("mock.test", 22)


def test_only_the_public_half_of_an_identity_comes_in(world):
    home(world, ".ssh/config", "Host work\n  IdentityFile ~/.ssh/work\n")
    world.host("ssh-keygen -qt ed25519 -N '' -f ~/.ssh/work")
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(world.home / "agent"))
        agent.listen()
        world.own(world.home / "agent")
        env = {"SSH_AUTH_SOCK": world.home / "agent"}
        done = world.sh("cat ~/.ssh/work*", "--ssh-agent", env=env)
    assert done.stdout == world.host("cat ~/.ssh/work.pub")


@pytest.mark.skipif(not ROOT, reason="only root can make a file of root's")
def test_ssh_reads_the_files_that_the_system_includes(world):
    (world.root / "ssh").mkdir()
    (world.root / "ssh/a.conf").write_text("Host mock.test\n  Port 2222\n")
    run = [world.program, "--headless", "--", "ssh", "-G", "mock.test"]
    user = ["setpriv", f"--reuid={world.uid}", f"--regid={world.gid}", "--clear-groups"]
    mount = f'mount --bind {world.root}/ssh /etc/ssh/ssh_config.d && exec "$@"'
    argv = ["unshare", "-m", "sh", "-c", mount, "sh", *user, *run]
    options = {"env": world.env, "cwd": world.workspace, "stdin": subprocess.DEVNULL}
    assert "\nport 2222\n" in subprocess.check_output(argv, text=True, **options)


@pytest.fixture
def base(world):
    world.write("a", "1\n")
    world.git_init()
    world.host("cd; mv project base; git clone -q --shared base middle")
    return world.home / "base"


def test_borrowed_objects_are_there_in_every_session(world, base):
    world.host("git clone -q --reference middle file://$PWD/base project", cwd=world.home)
    for _ in range(2):
        look = f"git status --short; git show HEAD:a; ! touch {base}/.git/objects/x"
        assert world.sh(f"{look} && ! test -e {base}/a").stdout == "1\n"


def test_an_agent_cannot_borrow_objects(world, base):
    world.host("git init -q project", cwd=world.home)
    objects = base / ".git/objects"
    world.sh(f"echo {objects} > .git/objects/info/alternates")
    assert f"--ro {objects}" in world.sh(f"! test -e {objects}").stderr
    (record,) = world.state.glob("carried/*.json")
    stored = (SOURCE / "tests/fixtures/carried/carried-1.json").read_text()
    record.write_text(stored.replace("OBJECTS", str(objects)))
    world.sh(f"test -e {objects}")


@pytest.mark.parametrize("made", ["before", "after"])
def test_a_virtual_environment_runs_its_own_python_or_none(world, made):
    if made == "after":
        world.sh("true")
    prefix = world.home / "pythons/3.11"
    script(world, prefix / "bin/python3", "cat ~/pythons/3.11/lib/name")
    home(world, prefix / "lib/name", "mine\n")
    world.write(".venv/pyvenv.cfg", f"home = {prefix}/bin\n")
    world.host(f"mkdir .venv/bin; cd .venv/bin; ln -s {prefix}/bin/python3; ln -s python3 python")
    env = {"PATH": f"{world.workspace}/.venv/bin:{world.env['PATH']}"}
    if made == "after":
        assert f"--ro {prefix}" in world.run("python3", "-V", env=env, status=127).stderr
    granted = ["--ro", prefix] if made == "after" else []
    assert world.sh("python3", *granted, env=env).stdout == "mine\n"
