"""A ProxyCommand that delays and cuts. Usage: ssh_relay.py PORT FOLDER.

Files in FOLDER steer it. `delay` has the seconds that each direction takes. While `down` exists
nothing connects, and while `mute` does nothing goes to the server. Each connection makes a file
`live-PID`, and is cut when that is removed, with whatever is on its way.
"""

import os
import select
import socket
import sys
import time


def relay(port, folder):
    if os.path.exists(f"{folder}/down"):
        return
    with open(f"{folder}/delay") as file:
        delay = float(file.read())
    server = socket.create_connection(("127.0.0.1", port))
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    live = f"{folder}/live-{os.getpid()}"
    os.close(os.open(live, os.O_CREAT))
    targets = {0: server.fileno(), server.fileno(): 1}
    queue = []
    while os.path.exists(live):
        wait = min(max(queue[0][0] - time.monotonic(), 0), 0.05) if queue else 0.05
        sources = [fd for fd in targets if fd or not os.path.exists(f"{folder}/mute")]
        for fd in select.select(sources, [], [], wait)[0]:
            data = os.read(fd, 1 << 16)
            queue.append((time.monotonic() + delay, targets[fd] if data else targets.pop(fd), data))
        while queue and queue[0][0] <= time.monotonic():
            _, fd, data = queue.pop(0)
            if not data:
                os.unlink(live)
                return
            while data:
                data = data[os.write(fd, data) :]


if __name__ == "__main__":
    try:
        relay(int(sys.argv[1]), sys.argv[2])
    except OSError:
        sys.exit(1)
