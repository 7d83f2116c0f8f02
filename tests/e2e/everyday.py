"""One user's set-up, and the commands that they run every day. test_parity.py uses both."""
# ruff: noqa: E501

TOKENS = {
    "npm": "npm_Zq7Lm2Xw9Rt4Kp8Vn3Bc6Hd1Jf5Gs0Ya2Ue",
    "pip": "pypi-Tg4Wn8Kx2Mq6Zr1Vb5Hc9Ld3",
    "cargo": "cioRk5Nw9Px3Tz7Bm1Vd4Hq8Lc2Gf6",
    "git": "ghp_Hs3Kd7Mw1Qz5Xb9Nc2Vr6Tf0Lp4Gy8Ej3Ua7",
    "ssh": "Wd6Qm1Zx8Kt3Rb7Nv2Hc5Lp9",
    "shell": "sk-Vb2Nq6Xm0Kz4Tw8Rd3Hf7Lc1",
    "flag": "Jx5Rt9Wq3Zm7Kb1Nd6Vh2Lc8",
    "plain": "correct-horse-battery",
}

FILES = {
    ".gitconfig": f"""
[user]
name = Test
email = home@example.test
[include]
path = .config/git/aliases
[includeIf "gitdir:~/project/"]
path = .config/git/work
[init]
defaultBranch = trunk
[core]
excludesFile = ~/.config/git/junk
attributesFile = ~/.config/git/kinds
hooksPath = ~/.config/git/hooks
[pull]
rebase = true
[diff]
noprefix = true
[filter "upper"]
clean = tr a-z A-Z
[url "git@work:"]
insteadOf = w:
[http "https://git.example.test"]
extraHeader = Authorization: Bearer {TOKENS["git"]}
""",
    ".config/git/aliases": "[alias]\nlast = log -1 --format=%s\nhi = !greet\n",
    ".config/git/work": "[user]\nemail = work@example.test\n",
    ".config/git/junk": "*.swp\n",
    ".config/git/kinds": "*.up filter=upper\n",
    ".config/git/hooks/commit-msg": '#!/bin/sh\n! grep WIP "$1"\n',
    ".git-credentials": f"https://me:{TOKENS['git']}@git.example.test\n",
    ".ssh/config": "Include HOME/.ssh/hosts\nHost *\n  ServerAliveInterval 42\n",
    ".ssh/hosts": "Host work\n  HostName git.example.test\n  User git\n  Port 2222\n",
    ".ssh/id_ed25519": TOKENS["ssh"],
    ".npmrc": f"save-exact=true\n//npm.example.test/:_authToken={TOKENS['npm']}\n",
    ".config/pip/pip.conf": (
        f"[global]\ntimeout = 77\nindex-url = https://me:{TOKENS['pip']}@pip.example.test/simple\n"
    ),
    ".cargo/config.toml": '[alias]\nv = "version"\n[build]\njobs = 1\n',
    ".cargo/credentials.toml": f'[registry]\ntoken = "{TOKENS["cargo"]}"\n',
    ".bashrc": f"alias ll='ls -l'\nexport OPENAI_API_KEY={TOKENS['shell']}\n",
    ".inputrc": "set completion-ignore-case on\n",
    ".editorconfig": "[*]\nindent_style = tab\n",
    "notes.txt": "mine\n",
    "bin/greet": "#!/bin/sh\necho hello\n",
    "bin/edit": '#!/bin/sh\necho edited >"$1"\n',
    "bin/page": "#!/bin/sh\nsed 's/^/paged /'\n",
    "dotfiles/tools/linked": "#!/usr/bin/env bash\necho linked\n",
    ".local/share/man/man1/greet.1": ".TH GREET 1\n.SH NAME\ngreet \\- say hello\n",
    "go1.20/bin/go": '#!/bin/sh\ncat "${0%/*}/../pkg/tool/compile"\n',
    "go1.20/pkg/tool/compile": "found\n",
    "sdk/include/answer.h": "int answer(void);\n",
    "sdk/lib/pkgconfig/answer.pc": "Name: answer\nDescription: -\nVersion: 4.2\nLibs: -lanswer\n",
    "project/Makefile": "flags:\n\t@echo $(CC) $(CFLAGS) $(LDFLAGS) $(MAKEFLAGS)\n",
    "project/main.c": "#include <answer.h>\nint main(void) { return answer(); }\n",
    "project/src/app.py": "NAME = 'app'\n",
    "project/.gitignore": ".venv\n",
}

# Run on the host, in the home.
INSTALL = r"""
chmod 700 .ssh; chmod 600 .ssh/*
mkdir -p .local/bin .locales
ln -s ~/dotfiles/tools/linked .local/bin/
cp -r /usr/lib/locale/C.utf8 .locales/xx.UTF-8
echo 'mine|a terminal of my own, cols#97, use=xterm,' | tic -o .terminfo -
echo 'int answer(void) { return 42; }' | cc -shared -o sdk/lib/libanswer.so -xc -
for venv in project/.venv venvs/tool; do
    /usr/bin/python3 -m venv --without-pip $venv
    echo "WHERE = '$venv'" >$(echo $venv/lib/*/site-packages)/installed.py
done
printf '#!%s\nimport installed\nprint(installed.WHERE)\n' ~/venvs/tool/bin/python >bin/tool
chmod +x bin/tool
cd project; git init -q; git add -A; git commit -qm first
"""

VARIABLES = {
    "PATH": "~/project/.venv/bin:~/bin:~/.local/bin:~/go1.20/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "VIRTUAL_ENV": "~/project/.venv",
    "SHELL": "/bin/bash",
    "EDITOR": "edit",
    "PAGER": "page",
    "MANWIDTH": "60",
    "LS_COLORS": "di=01;35",
    "TIME_STYLE": "+%Y",
    "LANG": "xx.UTF-8",
    "LC_PAPER": "POSIX",
    "LOCPATH": "~/.locales",
    "TZ": "Asia/Kolkata",
    "CC": "gcc",
    "CFLAGS": "-O1 -Wall",
    "MAKEFLAGS": "-j2",
    "CPATH": "~/sdk/include",
    "LIBRARY_PATH": "~/sdk/lib",
    "LD_LIBRARY_PATH": "~/sdk/lib",
    "PKG_CONFIG_PATH": "~/sdk/lib/pkgconfig",
    "PYTHONPATH": "~/project/src",
    "PYTHONDONTWRITEBYTECODE": "1",
    "NODE_OPTIONS": "--max-old-space-size=777",
    "RUST_BACKTRACE": "1",
    "GOFLAGS": "-mod=mod",
    "OPENAI_API_KEY": TOKENS["shell"],
    "CPPFLAGS": f"-DKEY={TOKENS['flag']}",
    "STAGING_DB": TOKENS["plain"],
}

# One to a line. Each runs in bash, in the workspace, and succeeds and prints something when bare.
COMMANDS = r"""
git config user.email
git last
git hi
git status --short --branch
touch a.swp; git check-ignore a.swp
git config pull.rebase
git ls-remote --get-url w:repo
echo x >>Makefile; git diff | grep '^+++'; git checkout -q Makefile
git commit --allow-empty -m WIP; echo $?
git commit -q --allow-empty && git log -1 --format='%s %an %ae %ad' --date=format:%z
echo quiet >a.up; git add a.up; git show :a.up
git stash -q && git stash pop -q && git status --short
git switch -qc topic && git commit -qm two && git rebase -q --root && git log --format=%s
git clone -q . /dev/shm/$$ && git -C /dev/shm/$$ branch; rm -rf /dev/shm/$$
git init -q fresh && git -C fresh branch --show-current
git worktree add -q --detach second && ls second
git gc -q && git fsck --no-dangling && git count-objects | cut -d, -f1
script -qec 'git log -1 --format=%s' /dev/null
ssh -F ~/.ssh/config -TG work | grep -E '^(hostname|user|port|serveraliveinterval) '
ssh-keygen -qt ed25519 -N '' -f key && ssh-keygen -Y sign -qf key -n file <main.c | head -1
grep save-exact ~/.npmrc
grep timeout ~/.config/pip/pip.conf
grep jobs ~/.cargo/config.toml
greet
linked
go
tool
type -a python greet
python -c 'import installed, app; print(installed.WHERE, app.NAME)'
python -m venv --without-pip new && new/bin/python -c 'import sys; print(sys.prefix)'
python -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'
python -c 'import os; print(os.cpu_count(), len(os.sched_getaffinity(0)))'
python -c 'import sqlite3; print(*sqlite3.connect("db").execute("pragma journal_mode=wal"))'
python -c 'import socket as s; print(s.create_connection(s.create_server(("", 8123)).detach() and ("localhost", 8123)).getpeername())'
python -c 'import socket as s; print(s.create_server(("::1", 8124), family=s.AF_INET6).getsockname())'
python -c 'import socket as s; s.socket(s.AF_UNIX).bind("sock")'; stat -c %F sock
python -c 'import mmap; f = open("map", "w+b"); f.truncate(4); mmap.mmap(f.fileno(), 4).write(b"abcd")'; cat map
python -c 'import os, pwd; print(pwd.getpwuid(os.getuid()).pw_uid == os.stat(".").st_uid)'
python -c 'import ssl; print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 50)'
python -c 'import ctypes; c = ctypes.CDLL(None); print(c.mq_open(b"/%d" % (n := id(c)), 66, 384, None) > 0, c.mq_unlink(b"/%d" % n))'
make -s flags
cc main.c -lanswer && ./a.out; echo $?
ldd a.out | grep -o 'libanswer[^(]*'
echo 'int main(){}' | cc -fsanitize=address -xc - -o checked && ./checked; echo $?
pkg-config --modversion answer
printenv NODE_OPTIONS RUST_BACKTRACE GOFLAGS PYTHONDONTWRITEBYTECODE SHELL
man greet | head -5
dpkg -S /usr/bin/env
dpkg-query -W bash
whatis -l ls; echo $?
ldconfig -p | wc -l
cat /etc/os-release
locale
echo é | wc -m
date -d @0
ls -ld --color=always src | cut -d ' ' -f 1,6-
tput -T mine cols
bash -ic 'bind -v' 2>/dev/null | grep ignore-case
cat ../.editorconfig
umask; touch made; mkdir made.d; stat -c %a made made.d
ulimit -n -s -c
nice -n 5 nice
getent passwd daemon www-data
getent group tty users
getent services https; getent protocols tcp
getent hosts 127.0.0.1 | cut -d " " -f 1
hostname
uname -sm
nproc
lscpu | grep -E '^(Architecture|CPU\(s\))' | tr -s ' '
getconf PAGESIZE; getconf _NPROCESSORS_ONLN
free | grep -c Mem; uptime | grep -c load
df . /tmp /dev/shm | wc -l
findmnt -no TARGET /proc
sleep 9 & ps -o pid= -p $! | wc -l; kill $!; wait $!; echo $?
ps -o comm= -p $$; readlink /proc/self/exe
timeout 0.01 sleep 9; echo $?
yes | head -1; echo ${PIPESTATUS[0]}
setsid -w nohup echo away
diff <(echo a) <(echo b); echo c >/dev/stdout | cat; echo d | cat /dev/stdin
head -c 4 /dev/urandom | wc -c; echo x >/dev/full; echo $?
script -qec 'tty | tr -d 0-9; stty size' /dev/null
tmux -L $$ new -d cat \; display -p '#{pane_width}' \; kill-server
zsh -c 'echo $((6 * 7))'
f=$(mktemp) && cp /bin/echo $f && chmod +x $f && $f runs; rm $f
stat -Lc '%n %a' /tmp /var/tmp /dev/shm /var/lock
flock main.c flock -n main.c true; echo $?
mkfifo pipe; echo through >pipe & cat pipe
ln main.c hard; ln -s main.c soft; stat -c '%h %F' hard soft
fallocate -l 8192 room; stat -c %s room
touch -d '2001-02-03 04:05:06.789' old; cp -a old copy; stat -c %y copy
tar czf src.tgz src; mkdir out; tar xzf src.tgz -C out; find out -printf '%p %m\n'
tar cf - --owner=1234 --group=1234 main.c | tar xvf - -C out
install -Dm755 main.c out/bin/x; sed -i s/main/x/ out/bin/x; stat -c %a out/bin/x
d=$(mktemp -d); mv $d moved; ls -d moved
mkdir -p ~/.cache/tool && echo kept >~/.cache/tool/a && cat ~/.cache/tool/a
git init -q --shared team && git -C team commit -qm one --allow-empty && stat -c %a team/.git
mkdir shared; chmod g+s shared; cp -a shared shared2; stat -c %a shared2
""".strip().splitlines()

# These need large packages.
PACKAGE_COMMANDS = r"""
npm config get save-exact
npm config set fund false && npm config get fund
npm init -y >/dev/null && npm pkg set scripts.test=greet && npm test --silent
node -p 'v8.getHeapStatistics().heap_size_limit + new Date(0).toString() + os.cpus().length'
/usr/bin/python3 -m pip config get global.timeout
/usr/bin/python3 -m pip --python .venv/bin/python list --format json
cargo v
cargo new -q --vcs none tiny && cat tiny/Cargo.toml
""".strip().splitlines()

EVERY = ("confined", "rootless", "gvisor")

# The differences that are meant: the reason, in the reference's words, the rows, and commands.
MEANT = {
    "The home is private.": (EVERY, "cat ~/notes.txt", "bash -ic 'alias ll' 2>/dev/null"),
    "An unknown variable may be a secret.": (EVERY, "printenv STAGING_DB"),
    "The sandbox has its own processes and network.": (
        EVERY,
        "cat /proc/1/comm",
        "ip -o address | grep -c 192.0.0.2; true",
    ),
    "Only your own ids are mapped.": (EVERY, "stat -c %u /usr/bin/env"),
    "Nesting would weaken the row.": (("confined", "rootless"), "unshare -Ur id -u"),
    "The agent is root inside.": (
        ("rootless", "gvisor"),
        "id -un; id -gn; id -u",
        "touch locked; chmod 400 locked; test -w locked; echo $?",
    ),
    "gVisor is another kernel.": (
        ("gvisor",),
        "uname -r",
        "ss -ltn | grep -c State",
        "truncate -s 9M sparse; du -k sparse; rm sparse",
        """python -c 'import os; print(os.setxattr("main.c", "user.a", b"b"))'""",
    ),
}
