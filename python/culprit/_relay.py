"""A runner for cmd: that hands each request to a waiting Python process. usage: _relay.py FOLDER MODEL IN OUT"""

import json
import os
import signal
import sys
from multiprocessing.connection import Client
from pathlib import Path

port, key = json.loads(Path(sys.argv[1], "address").read_bytes())
with Client(("127.0.0.1", port), authkey=key.encode()) as line:
    line.send(sys.argv[2:])
    status, message, log = line.recv()
print(log, " ".join(message.splitlines()), sep="\n", file=sys.stderr, flush=True)
if status == "crash":
    os.kill(os.getpid(), getattr(signal, message.split()[-1], signal.SIGABRT))
sys.exit({"pass": 0, "invalid": 77}.get(status, 1))
