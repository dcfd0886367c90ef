"""Run the tests of processes, files and printed commands on Windows's own Python, under Wine.

    python benchmarks/windows.py WINDOWS_PYTHON_FOLDER [pytest's arguments]

It needs `wine` and `uv`. The folder holds python.exe, and this installs pgterm and pytest into it:

    micromamba create -p WINDOWS_PYTHON_FOLDER --platform win-64 -c conda-forge python=3.12
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
TESTS = ["tests/jobs", "tests/test_portability.py", "tests/features/train/test_training.py"]


def main(folder, *arguments):
    folder = Path(folder).resolve()
    (library,) = folder.glob("python3?*.dll")
    version = f"3.{library.stem.removeprefix('python3')}"
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["uv", "build", "--quiet", "--out-dir", scratch, CHECKOUT], check=True)
        install = ["uv", "pip", "install", "--quiet", "--reinstall-package", "pgterm"]
        install += ["--python-platform", "windows", "--python-version", version]
        install += ["--target", folder / "Lib" / "site-packages", *Path(scratch).glob("*.whl")]
        subprocess.run([*install, "pytest", "pytest-xdist", "hypothesis"], check=True)

    # -P, so that the installed pgterm is the one imported. Wine needs real handles for all three.
    command = ["wine", folder / "python.exe", "-P", "-m", "pytest", "-n0", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, *(arguments or ["-v", *TESTS])],
        cwd=CHECKOUT,
        # Wine 8's own WMI and C library lack functions that Python and NumPy call.
        env=os.environ | {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "wbemprox=;ucrtbase=n,b"},
        input=b"",
        capture_output=True,
    )
    print((done.stdout + done.stderr).decode("cp1252", "replace"))
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
