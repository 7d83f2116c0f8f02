"""ssh's own account of its settings, inside and outside."""

import socket

import pytest
from rows import only, world_of

CONFIG = """Match host mock.test exec "true"
  Port 2222
Host *
  IdentitiesOnly yes
  IdentityFile %d/.ssh/keys/%h
"""


@pytest.mark.parametrize("case", [c for c in only("confined", "rootless") if "user" in c.id])
def test_ssh_has_the_same_settings_and_the_public_key_of_each_host(program, case):
    row, who = case
    with world_of(program, who) as world, socket.socket(socket.AF_UNIX) as agent:
        world.write(world.home / ".ssh/config", f"Include {world.home}/.ssh/conf.d/*\n{CONFIG}")
        hosts = "Host work\n  HostName mock.test\nHost git\n  User git\n  ProxyJump work\n"
        world.write(world.home / ".ssh/conf.d/work", hosts)
        world.host("mkdir ~/.ssh/keys; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/keys/mock.test")
        agent.bind(str(world.home / "agent"))
        agent.listen()
        world.own(world.home / "agent")
        # Outside, ssh finds its home in /etc/passwd, which has another than the test's.
        look = "for h in work git other; do ssh $F -G $h; done | grep -v knownhosts"
        both = f"Include {world.home}/.ssh/config\nMatch all\nInclude /etc/ssh/ssh_config\n"
        world.write("both", both)
        env = {"SSH_AUTH_SOCK": world.home / "agent"}
        done = world.sh(f"{look}; cat ~/.ssh/keys/*", "--row", row.name, "--ssh-agent", env=env)
        outside = world.host(f"F=-Fboth; {look}; cat ~/.ssh/keys/*.pub")
        assert done.stdout.splitlines() == outside.splitlines()
