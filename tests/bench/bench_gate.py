"""The gate beside direct loopback, socat and mitmproxy."""

import json
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

from figures import Figure, tenfold
from harness import Session, World, wait_until
from servers import Authority

ORDINARY_USER = True
TOKEN = "made-up-token-0123456789abcdefghij"
GIGABYTE = 1 << 30

# Asked for a number of bytes, `bulk` sends that many and stays open.
SERVERS = """
const net = require("net"), tls = require("tls"), fs = require("fs");
const [cert, key] = process.argv.slice(1, 3).map(path => fs.readFileSync(path));
const block = Buffer.alloc(1 << 20), wanted = "Bearer " + process.argv[3], ignore = () => {};
const bulk = net.createServer({noDelay: true}, peer => peer.on("error", ignore).on("data", data => {
  let left = Number(data.readBigUInt64BE());
  const pump = () => {
    while (left > 0) {
      const size = Math.min(left, block.length);
      left -= size;
      if (!peer.write(block.subarray(0, size))) return peer.once("drain", pump);
    }
  };
  pump();
}));
const api = tls.createServer({cert, key, ALPNProtocols: ["http/1.1"]}, peer => {
  peer.on("error", ignore).on("data", data => {
    const size = Number(/^GET \\/(\\d*)/.exec(data.toString("latin1", 0, 30))[1]) * block.length;
    const status = data.includes(wanted) ? 200 : 401;
    peer.write(`HTTP/1.1 ${status} -\\r\\nContent-Length: ${size + 2}\\r\\n\\r\\nok`);
    for (let sent = 0; sent < size; sent += block.length) peer.write(block);
  });
});
bulk.listen(0, "127.0.0.1", 8192, () => api.listen(0, "127.0.0.1", () =>
  console.log(bulk.address().port, api.address().port)));
"""

CLIENT = """
import json, resource, socket, statistics, sys, time
task, amount = sys.argv[1], int(sys.argv[2])
address, room = (socket.gethostbyname(sys.argv[3]), int(sys.argv[4])), bytearray(1 << 20)

def fetch(peer, size):
    peer.sendall(size.to_bytes(8, "big"))
    while size:
        got = peer.recv_into(room)
        assert got
        size -= got
    return peer

def seconds(size):
    start = time.perf_counter()
    with socket.socket() as peer:
        peer.connect(address)
        fetch(peer, size)
        return time.perf_counter() - start

if task == "bulk":
    print(amount / seconds(amount) / 1e6)
elif task == "connect":
    print(statistics.median(seconds(1) for _ in range(amount)) * 1000)
else:
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    peers = [fetch(socket.create_connection(address), 1) for _ in range(amount)]
    print(len([fetch(peer, 1) for peer in peers]))
"""


def listening(world: World, command: str) -> int:
    """Start a command with a free port in place of {}, and return the port once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    world.spawn(["sh", "-c", f"exec {command.format(port)} >/dev/null 2>&1"])

    def accepts() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(accepts, command)
    return port


def peak_megabytes(session: Session) -> float:
    gate = next(pid for pid, name in session.processes().items() if name == "bellglass-gate")
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{gate}/status").read_text())[1]) / 1024


def relayed(world: World, session: Session, port: int) -> Iterator[Figure]:
    client = f"/usr/bin/python3 {world.write('client.py', CLIENT)}"
    socat = listening(world, f"socat TCP-LISTEN:{{}},reuseaddr,fork TCP:127.0.0.1:{port}")

    def inside(task: str) -> float:
        return json.loads(session.sh(f"{client} {task} bulk.test 9000", timeout=600).stdout)

    def outside(task: str, to: int) -> float:
        return json.loads(world.host(f"{client} {task} 127.0.0.1 {to}"))

    task = f"bulk {GIGABYTE}"
    rounds = [(inside(task), outside(task, socat), outside(task, port)) for _ in range(5)]
    ours, relay, direct = (sorted(column)[2] for column in zip(*rounds, strict=True))
    yield Figure("Pass-through transfer", ours, "MB/s", "socat", relay, at_least=1.5)
    yield Figure("Pass-through transfer", ours, "MB/s", "direct loopback", direct, at_least=0.85)
    before = peak_megabytes(session)
    large = inside(f"bulk {10 * GIGABYTE}")
    yield tenfold("A transfer of 10 GB", 10 * GIGABYTE / 1e3 / large, GIGABYTE / 1e3 / ours, "ms")
    yield Figure("Gate's growth over 10 GB", peak_megabytes(session) - before, "MB", at_most=1)
    added = inside("connect 1000") - outside("connect 1000", port)
    yield Figure("Added to a new allowed connection", added, "ms", at_most=1)
    yield Figure("Open connections held", inside("hold 5000"), "connections", at_least=5000)
    yield Figure("Gate's memory with those", peak_megabytes(session), "MB")


def requests_per_second(report: str) -> float:
    total, good = re.search(r"(\d+) total,.*?(\d+) 2xx", report, re.DOTALL).groups()
    assert total == good, report
    return float(re.search(r"([\d.]+) req/s", report)[1])


def terminated(world: World, session: Session, port: int) -> Iterator[Figure]:
    mitmproxy = listening(
        world,
        f"mitmdump -q -k --listen-host 127.0.0.1 -p {{}} --mode reverse:https://127.0.0.1:{port} "
        f"--modify-headers '/~q/Authorization/Bearer {TOKEN}'",
    )
    load = 'h2load --h1 -c 16 -H "Authorization: Bearer $TOKEN"'
    ours = requests_per_second(session.sh(f"{load} -n 40000 https://api.test/").stdout)
    theirs = requests_per_second(world.host(f"{load} -n 3000 https://127.0.0.1:{mitmproxy}/"))
    yield Figure(
        "Requests with a secret swapped in", ours, "a second", "mitmproxy", theirs, at_least=10
    )
    curl = 'curl -fsS -o /dev/null -w "%{speed_download}" -H "Authorization: Bearer $TOKEN"'
    rounds = [
        (
            session.sh(f"{curl} https://api.test/1000").stdout,
            world.host(f"{curl} -k https://127.0.0.1:{port}/1000", env={"TOKEN": TOKEN}),
        )
        for _ in range(3)
    ]
    ours, direct = (sorted(map(float, column))[1] / 1e6 for column in zip(*rounds, strict=True))
    what = "A download with a secret, searched for echoes"
    yield Figure(what, ours, "MB/s", "direct TLS", direct, at_least=0.6)
    small = float(session.sh(f"{curl} https://api.test/100").stdout) / 1e6
    size = 100 * (1 << 20) / 1e3
    yield tenfold("That download, beside one of 100 MB", 10 * size / ours, size / small, "ms")


def measure(world: World) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        ca = Authority(Path(folder))
        node = [shutil.which("node"), "-e", SERVERS, *ca.issue("api.test"), TOKEN]
        world.own(folder)
        bulk, api = map(int, world.spawn(node).stdout.readline().split())
        options = ["--connect-to", f"bulk.test:9000:127.0.0.1:{bulk}", "--allow", "bulk.test:9000"]
        options += ["--connect-to", f"api.test:443:127.0.0.1:{api}", "--upstream-ca", ca.path]
        session = world.start(*options, "--grant", "TOKEN@api.test", env={"TOKEN": TOKEN})
        yield from relayed(world, session, bulk)
        yield from terminated(world, session, api)
