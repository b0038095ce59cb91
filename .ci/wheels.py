"""Check that requirements.txt installs from wheels alone on every platform that start.py supports."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

SOURCE_DIRECTORY = Path(__file__).resolve().parents[1]
START = runpy.run_path(str(SOURCE_DIRECTORY / "start.py"))
UV_PLATFORMS = {"Linux": "manylinux_{}_{}", "Windows": "pc-windows-msvc", "macOS": "apple-darwin"}


def resolve_wheels(system: str, processor: str, version: tuple[int, int], python: str) -> bool:
    command = [find_uv_bin(), "pip", "compile", "--quiet", "--only-binary", ":all:", "--python", sys.executable]
    command += ["--python-version", python, "--python-platform", f"{processor}-{UV_PLATFORMS[system].format(*version)}"]
    environment = os.environ | ({"MACOSX_DEPLOYMENT_TARGET": "{}.{}".format(*version)} if system == "macOS" else {})
    # With pyproject.toml as an input too, pins that contradict it fail.
    command += ["requirements.txt", "pyproject.toml"]
    status = subprocess.call(command, cwd=SOURCE_DIRECTORY, env=environment, stdout=subprocess.DEVNULL)
    print("FAILED" if status else "ok", START["describe_platform"](system, processor, version), python, flush=True)
    return status == 0


if __name__ == "__main__":
    results = [
        resolve_wheels(system, processor, version, f"3.{minor}")
        for system, processor, version, newest_python in START["SUPPORTED_PLATFORMS"]
        for minor in range(START["MIN_PYTHON"][1], newest_python[1] + 1)
    ]
    sys.exit(not all(results))
