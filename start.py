"""Install newsjury into .venv and serve it with the demo project: `python3 start.py [--port PORT]`.

With `--install-only`, it only installs. This file must parse on old versions of Python, so that it can refuse them.
"""

import contextlib
import hashlib
import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parent
VENV_DIRECTORY = SOURCE_DIRECTORY / ".venv"
VENV_PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

MIN_PYTHON = (3, 11)
# Operating system, processor, oldest version (of glibc on Linux) and newest Python for which every pin has a wheel.
SUPPORTED_PLATFORMS = [
    ("Linux", "x86_64", (2, 28), (3, 14)),
    ("Linux", "aarch64", (2, 28), (3, 14)),
    ("Windows", "x86_64", (10, 0), (3, 14)),
    ("macOS", "aarch64", (14, 0), (3, 14)),
    ("macOS", "aarch64", (13, 0), (3, 13)),
    ("macOS", "x86_64", (13, 0), (3, 13)),
]


def format_version(version: "tuple[int, ...]") -> str:
    return ".".join(map(str, version))


def describe_platform(system: str, processor: str, version: "tuple[int, ...]") -> str:
    return f"{system} on {processor}, {'glibc' if system == 'Linux' else 'version'} {format_version(version)}"


def detect_platform() -> "tuple[str, str, tuple[int, ...]]":
    """Return the operating system, the processor that this Python was built for, and the system's version."""
    system, processor = platform.system(), platform.machine()
    if system == "Darwin":
        system, version = "macOS", platform.mac_ver()[0]
        # A Python built with an old SDK reports 10.16 on every later version.
        if version == "10.16":
            version = subprocess.check_output(["/usr/bin/sw_vers", "-productVersion"], env={}).decode()
    elif system == "Windows":
        # Windows on ARM runs x86-64 builds of Python, which `platform.machine` does not tell apart.
        processor, version = sysconfig.get_platform().rpartition("-")[2], platform.version()
    else:
        library, version = platform.libc_ver()
        version = version if library == "glibc" else ""
    processor = {"amd64": "x86_64", "arm64": "aarch64"}.get(processor, processor)
    return system, processor, tuple(int(part) for part in [*(version or "0").split("."), "0"][:2])


def check_platform(system: str, processor: str, version: "tuple[int, ...]", python: "tuple[int, ...]") -> None:
    """Exit with the list of supported platforms unless `system`, `processor`, `version` and `python` match one."""
    lines = []
    for *name, min_version, max_python in SUPPORTED_PLATFORMS:
        if name == [system, processor] and version >= min_version and MIN_PYTHON <= python <= max_python:
            return
        pythons = f"Python {format_version(MIN_PYTHON)} to {format_version(max_python)}"
        lines.append(f"  {describe_platform(*name, min_version)} or newer: {pythons}")
    current = f"Python {format_version(python)} ({describe_platform(system, processor, version)})"
    advice = "To choose a Python: python3.13 start.py, py -3.13 start.py or make PYTHON=python3.13"
    sys.exit("\n".join([f"newsjury's libraries have no builds for {current}. Supported:", *lines, advice]))


def run_command(*arguments: object) -> None:
    status = subprocess.call(list(map(str, arguments)), cwd=str(SOURCE_DIRECTORY))
    if status:
        sys.exit(status)


def install_package() -> None:
    """Install the pinned libraries and newsjury, unless the pins are those of the last installation."""
    stamp_path = VENV_DIRECTORY / "installed"
    contents = [(SOURCE_DIRECTORY / name).read_bytes() for name in ("requirements.txt", "pyproject.toml")]
    digest = hashlib.sha256(b"".join(contents)).hexdigest().encode()
    if not stamp_path.exists() or stamp_path.read_bytes() != digest:
        if not any(VENV_PYTHON.parent.glob("pip*")):
            check_platform(*detect_platform(), sys.version_info[:2])
            run_command(sys.executable, "-m", "venv", VENV_DIRECTORY)
        print("Installing into .venv, which takes a minute or two the first time.", flush=True)
        pip_install = [VENV_PYTHON, "-m", "pip", "--disable-pip-version-check", "--quiet", "install"]
        run_command(*pip_install, "--only-binary", ":all:", "-r", "requirements.txt")
        run_command(*pip_install, "--no-deps", "-e", ".")
    stamp_path.write_bytes(digest)


def main() -> None:
    install_package()
    if sys.argv[1:] == ["--install-only"]:
        return
    command = [str(VENV_PYTHON), "-P", "-m", "newsjury", "serve", "--demo", *sys.argv[1:]]
    if os.name != "nt":
        os.execv(command[0], command)
    # Windows has no exec. Ctrl-C reaches the server too, which needs time to stop its workers.
    server = subprocess.Popen(command)
    while server.returncode is None:
        with contextlib.suppress(KeyboardInterrupt):
            server.wait()
    sys.exit(server.returncode)


if __name__ == "__main__":
    main()
