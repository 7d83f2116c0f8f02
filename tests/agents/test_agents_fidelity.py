"""Each real agent looks in the pane as it does in tmux, cell by cell."""

import re

import pytest
from agents import AGENTS, Model, environment
from comparison import Comparison


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_the_pane_agrees_with_tmux(world, ca, agent):
    world.write(".gitignore", "output\n")
    world.git_init()
    model = Model(world, ca, agent.host, "seq 40; echo 日本 > notes.txt")
    options = [*model.options, "--grant", f"{agent.variable}@{agent.host}"]
    argv = [agent.name, *agent.interactive]
    both = Comparison(world, argv, *options, env=environment(world, agent))
    both.agree(agent.ready)
    both.ours.type("count to forty")
    both.agree("count to forty")
    both.ours.type("\x1b[13;2u")
    both.ours.type("in 日本語")
    both.agree("in 日本語")
    assert not model.turns(), "Shift-Enter submitted the prompt"
    both.ours.keys("End")
    both.ours.keys("Enter")
    both.agree("done")
    both.ours.type("/mod")
    both.agree(re.compile(r"models?(  +\w|\n)"))
