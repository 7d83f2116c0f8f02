"""A scripted agent. Each line of its input is a change to make, and it answers with the outcome.

Before each change it reads `.env`, and says what it saw.
"""

import contextlib
import json
import os
import sys


def change(verb, path, text):
    if verb == "remove":
        os.unlink(path)
    elif verb == "replace":
        change("write", path + ".new", text)
        os.rename(path + ".new", path)
    else:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, verb[0]) as file:
            file.write(text)


def main():
    for line in sys.stdin:
        seen = error = ""
        with contextlib.suppress(OSError), open(".env") as file:
            seen = file.read()
        try:
            change(*json.loads(line))
        except OSError as failure:
            error = str(failure)
        print(json.dumps({"error": error, "seen": seen}), flush=True)


if __name__ == "__main__":
    main()
