"""Ends a process, or with -PID its group, once standard input gives a byte or closes. usage: _warden.py PID

It runs apart, since the process that holds the pipe may be killed, and the one that is watched may hang.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

SECONDS_TO_CLEAN_UP = 2

watched = int(sys.argv[1])
sys.stdin.buffer.read(1)
if sys.platform == "win32":
    subprocess.run(["taskkill", "/T", "/F", "/PID", str(abs(watched))], capture_output=True)
else:
    with suppress(OSError):
        os.kill(watched, signal.SIGTERM)
        deadline = time.monotonic() + SECONDS_TO_CLEAN_UP
        while time.monotonic() < deadline:
            time.sleep(0.01)
            os.kill(watched, 0)
        os.kill(watched, signal.SIGKILL)
