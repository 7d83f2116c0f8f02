"""A browser test runs inside with no option set, and its traffic goes through the gate."""

import shutil

import pytest
from agents import AGENTS, INSTALLED, environment
from rows import only, world_of

PAGE = b"""<button onclick="fetch('http://denied.test/', {mode: 'no-cors'})
    .finally(() => this.id = this.textContent = 'clicked')">click</button>"""
SCRIPT = """const { chromium } = require(process.argv[2]);
(async () => {
  const browser = await chromium.launch({ executablePath: process.argv[3], timeout: 0 });
  const page = await browser.newPage();
  page.setDefaultTimeout(0);
  await page.goto("http://mock.test/");
  await page.click("button");
  console.log(await page.textContent("#clicked"));
  await page.screenshot({ path: "page.png" });
  await browser.close();
})();
"""
ROWS = only("confined", "rootless", "gvisor", "qemu-virtiofs")


@pytest.mark.timeout(1800)
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("case", [case for case in ROWS if case.values[0][1] == "user"])
def test_playwright_drives_chromium(program, serve, case):
    row, who = case
    allowed = serve(
        tls=False, respond=lambda h, _: h.reply(PAGE, 200, [("Content-Type", "text/html")])
    )
    denied = serve("denied.test", tls=False)
    with world_of(program, who) as world:
        world.write("click.js", SCRIPT)
        library = INSTALLED / "npm/node_modules/playwright-core"
        options = ["--row", row.name, *allowed.options, *denied.options, "--allow", "mock.test"]
        done = world.sh(
            f"node click.js {library} {shutil.which('chromium')}",
            *options,
            "--ro",
            library,
            env=environment(world, AGENTS[0]),
            timeout=1700,
        )
        assert done.stdout == "clicked\n"
        assert (world.workspace / "page.png").read_bytes().startswith(b"\x89PNG")
    assert "denied denied.test:80" in done.stderr and denied.connections == 0
