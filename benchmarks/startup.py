"""Time commands from start to exit: the demo with and without compiling, and help."""

import os
import subprocess
import sys
import tempfile

from common import describe_machine, timed

if __name__ == "__main__":
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder, "MPLCONFIGDIR": folder}

        def run(argument):
            command = [sys.executable, "-m", "evenrank", argument]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        print(f"demo, first run: {timed(lambda: run('demo'))[0]:.1f} s")
        print(f"demo, second run: {timed(lambda: run('demo'))[0]:.1f} s")
        print(f"--help, best of five: {timed(lambda: run('--help'), 5)[0]:.2f} s")
