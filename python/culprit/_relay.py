"""A runner for cmd: that hands each request to a waiting Python process. usage: _relay.py FOLDER MODEL IN OUT"""

import json
import os
import signal
import socket
import sys

os.chdir(sys.argv[1])
with socket.socket(socket.AF_UNIX) as line:
    line.connect("socket")
    line.sendall(json.dumps(sys.argv[2:]).encode() + b"\n")
    status, message, log = json.loads(line.makefile().readline())
print(log, " ".join(message.splitlines()), sep="\n", file=sys.stderr, flush=True)
if status == "crash":
    os.kill(os.getpid(), getattr(signal, message.split()[-1], signal.SIGABRT))
sys.exit({"pass": 0, "invalid": 77}.get(status, 1))
