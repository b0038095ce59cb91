"""start.py, which installs and serves without make. `make test` has already run its installation."""

import ast
import platform
import runpy
import sysconfig
import tomllib
from pathlib import Path

import pytest

START_PATH = Path(__file__).parents[2] / "start.py"
START = runpy.run_path(str(START_PATH))


@pytest.mark.parametrize(
    ("system", "processor", "version", "python"),
    [
        ("Linux", "x86_64", (2, 36), (3, 15)),
        ("Linux", "x86_64", (2, 36), (3, 10)),
        ("Linux", "x86_64", (2, 17), (3, 12)),
        ("Windows", "aarch64", (10, 0), (3, 12)),
        ("macOS", "aarch64", (13, 6), (3, 14)),
        ("macOS", "x86_64", (15, 0), (3, 14)),
        ("macOS", "x86_64", (12, 7), (3, 12)),
    ],
)
def test_unsupported_platform_is_refused_with_supported_versions(system, processor, version, python):
    with pytest.raises(SystemExit, match=r"(?s)no builds for Python 3\.\d+ .*Python 3\.11 to 3\.14"):
        START["check_platform"](system, processor, version, python)


@pytest.mark.parametrize(
    ("reported_values", "expected_platform"),
    [
        ({"system": "Darwin", "machine": "arm64", "mac_ver": ("13.6.1",)}, ("macOS", "aarch64", (13, 6))),
        ({"system": "Darwin", "machine": "x86_64", "mac_ver": ("15",)}, ("macOS", "x86_64", (15, 0))),
        ({"system": "Windows", "machine": "ARM64", "version": "10.0.26100"}, ("Windows", "x86_64", (10, 0))),
        ({"system": "Linux", "machine": "aarch64", "libc_ver": ("glibc", "2.36")}, ("Linux", "aarch64", (2, 36))),
    ],
)
def test_supported_platform_is_detected(monkeypatch, reported_values, expected_platform):
    for name, value in reported_values.items():
        monkeypatch.setattr(platform, name, lambda value=value: value)
    monkeypatch.setattr(sysconfig, "get_platform", lambda: "win-amd64")
    assert START["detect_platform"]() == expected_platform
    START["check_platform"](*expected_platform, (3, 13))


def test_requires_python_matches_supported_platforms():
    newest_minor = max(newest_python[1] for *_, newest_python in START["SUPPORTED_PLATFORMS"])
    project = tomllib.loads(START_PATH.with_name("pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">=3.{START['MIN_PYTHON'][1]},<3.{newest_minor + 1}"


def test_script_parses_on_old_python():
    assert ast.parse(START_PATH.read_text(), feature_version=(3, 7)).body
