"""`usage.py FILE COMMAND...` writes the command's wall seconds, CPU seconds and peak MB.

A child inherits its parent's peak memory, so the parent has to be this small.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

started = time.perf_counter()
subprocess.run(sys.argv[2:], check=True)
wall, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
Path(sys.argv[1]).write_text(f"{wall} {used.ru_utime + used.ru_stime} {used.ru_maxrss / 1000}")
