"""Stands in for ssh and a machine that lies. Usage: lying_host.py SCRIPT HOST COMMAND.

SCRIPT is a JSON file. By the `op` or `topic` of a call, or else by a stream's label for its first
line, it lists the messages to send. One with no `event` is the reply. All that is received is added
to SCRIPT.log. Three empty streams, numbered from 1, are opened for a command's sake.
"""

import json
import struct
import sys
from pathlib import Path

MAGIC = b"\xffbellglass link\n"
ACK, OPEN, DATA, CREDIT, EOF, STOP, BYE = range(1, 8)


def send(kind, stream, body=b""):
    sys.stdout.buffer.write(struct.pack(">BIH", kind, stream, len(body)) + body)


def answer(script, stream, label, line):
    call = json.loads(line)
    for message in script.get(call.get("topic") or call.get("op") or label, []):
        if "event" not in message:
            message = {"call": call["call"], **message}
        send(DATA, stream, json.dumps(message).encode() + b"\n")
    if "op" not in call and label == "command":
        for number in 1, 2, 3:
            send(EOF, 2 * number + 1)


def serve(script, log):
    sys.stdout.buffer.write(MAGIC + struct.pack(">BQQIQ", 1, 2, 0, 60000, 0))
    for number in 1, 2, 3:
        send(OPEN, 2 * number + 1, b"%d" % number)
    sys.stdin.buffer.read(len(MAGIC) + 29)
    labels, partial = {}, {}
    while not sys.stdout.flush() and (head := sys.stdin.buffer.read(7)):
        kind, stream, size = struct.unpack(">BIH", head)
        body, stream = sys.stdin.buffer.read(size), stream ^ 1
        log.write(body)
        if kind == BYE:
            return
        if kind == OPEN:
            labels[stream], partial[stream] = body.decode(), b""
        elif kind == DATA and stream in labels:
            *lines, partial[stream] = (partial[stream] + body).split(b"\n")
            for line in lines:
                answer(script, stream, labels[stream], line)


if __name__ == "__main__":
    with open(sys.argv[1] + ".log", "ab", buffering=0) as file:
        serve(json.loads(Path(sys.argv[1]).read_text()), file)
