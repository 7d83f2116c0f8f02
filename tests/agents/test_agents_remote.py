"""A real agent on another machine, with its key in this machine's vault."""

import contextlib

from agents import AGENTS, KEY, environment
from test_agents import PATIENCE, model_for, prepare, prompt
from test_secrets import Vault, assert_stored_nowhere
from two_machines import Machines


def test_a_turn_goes_on_across_a_drop(program, ca):
    agent = AGENTS[0]
    with contextlib.closing(Machines(program)) as m:
        prepare(m.there)
        path = environment(m.there, agent)["PATH"]
        m.there.write(m.there.home / ".profile", f"PATH={path}\n")
        Vault(m.here).add("key", "--env", agent.variable, "--host", agent.host, value=KEY)
        model = model_for(m.there, ca, agent, agent.host)
        m.delay(0.1)
        options = ["--secret", "key", *model.options]
        terminal = m.tui(*options, agent.name, *agent.interactive, size=(200, 50))
        terminal.wait(agent.ready, timeout=PATIENCE)
        prompt(terminal, "please edit the notes")
        terminal.wait("release the secret key to dev", timeout=PATIENCE)
        with m.switched("down"):
            m.cut()
            print(terminal.wait("!reconnecting"))
            assert not model.turns()
        terminal.wait("Reconnected")
        terminal.prefix("y")
        terminal.wait("Unlock the vault", "gets none")
        terminal.keys("fixture", "Enter")
        terminal.wait("+edited-by-the-agent", "done", timeout=PATIENCE)
        assert all(KEY in str(turn["auth"]) for turn in model.turns())
        terminal.resize(80, 24)
        print(
            terminal.wait_screen(
                lambda screen: screen.splitlines()[23:] and "┘" in screen.splitlines()[23],
                "the new size",
            )
        )
        terminal.prefix("q")
        terminal.keys("y")
        print(terminal.wait("bellglass rollback dev:project 0", timeout=PATIENCE))
        assert_stored_nowhere(m.there, KEY)
