"""Runs a command beside a made-up internet, from within new user, mount and network namespaces.

The resolver answers rebind.test with a public address once and with loopback after that, and
NAME.v.test with the address that NAME spells in dashes. Every name has an SRV record.
Port 80 of every address is served. Prints
{output, queries, dialled} as JSON.
"""

import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

PUBLIC, OWN = "203.0.113.7", "198.51.100.1"
queries, dialled = [], []


def addresses(name):
    if name == "rebind.test":
        return [PUBLIC if queries.count(name) == 1 else "127.0.0.1"]
    if name == "mixed.test":
        return ["127.0.0.1", PUBLIC]
    return [name.split(".")[0].replace("-", ".")] if name.endswith(".v.test") else []


def resolve(server):
    while True:
        query, client = server.recvfrom(512)
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, found = ".".join(labels), []
        if query[at + 2] == 1:
            queries.append(name)
            found = addresses(name)
        records = [(1, socket.inet_aton(address)) for address in found]
        if query[at + 2] == 33:
            queries.append(name)
            records = [(33, b"\0\0\0\0\x69\x89\5shard\4test\0")] * (40 if "many" in name else 1)
        reply = (
            query[:2] + bytes([0x81, 0x80, 0, 1, 0, len(records), 0, 0, 0, 0]) + query[12 : at + 5]
        )
        for kind, data in records:
            reply += b"\xc0\x0c" + bytes([0, kind, 0, 1, 0, 0, 0, 0, 0, len(data)]) + data
        server.sendto(reply, client)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        dialled.append(self.connection.getsockname()[0])
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nreached\n")


def main():
    Path("resolv.conf").write_text("nameserver 127.0.0.1\n")
    script = f"""
        ip link set lo up
        ip address add {OWN} dev lo
        ip route add local 203.0.113.0/24 dev lo
        ip route add local 10.0.0.0/8 dev lo
        mount --bind resolv.conf /etc/resolv.conf"""
    subprocess.run(["sh", "-ec", script], check=True)
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.1", 53))
    threading.Thread(target=resolve, args=(resolver,), daemon=True).start()
    threading.Thread(target=HTTPServer(("", 80), Handler).serve_forever, daemon=True).start()
    plain = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
    done = subprocess.run([*plain, *sys.argv[1:]], stdout=subprocess.PIPE, text=True, check=False)
    print(json.dumps({"output": done.stdout, "queries": queries, "dialled": dialled}))


if __name__ == "__main__":
    main()
