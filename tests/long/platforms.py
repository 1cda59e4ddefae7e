"""Resolve the dependencies for each platform, and fail if one unexpectedly needs a compiler.

Requires uv and the package index. Nothing is installed.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
PYTHON_VERSION = (REPOSITORY_ROOT / ".python-version").read_text("utf-8").strip()
PLATFORMS = {
    "Windows x86-64": "x86_64-pc-windows-msvc",
    "macOS Arm": "aarch64-apple-darwin",
    "macOS Intel": "x86_64-apple-darwin",
    "Linux x86-64": "x86_64-manylinux_2_28",
    "Linux Arm": "aarch64-manylinux_2_28",
}
MACOS_VERSION = "15.0"
# `parity` is excluded because rpy2 is built against the user's R.
EXTRAS = ("data", "plot", "sklearn")
ALLOWED_SOURCE_BUILDS = {"libsvm-official"}
# The README documents these. numba no longer publishes wheels for Intel Macs.
KNOWN_MISSING_WHEELS = {"macOS Intel": {"llvmlite", "numba"}}


def run_resolver(platform, *arguments, requirements=None):
    command = ["uv", "pip", "compile", "--quiet", "--no-header", "--no-annotate"]
    command += ["--no-python-downloads", "--python-version", PYTHON_VERSION]
    command += ["--python-platform", PLATFORMS[platform], *arguments]
    return subprocess.run(
        command,
        input=requirements,
        capture_output=True,
        text=True,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": MACOS_VERSION},
    )


def resolve_pins(platform):
    """Return the newest compatible releases, with or without wheels, as pip selects them.

    Requiring wheels here would hide a missing one: the resolver would select an older release.
    """
    extras = [f"--extra={extra}" for extra in EXTRAS]
    result = run_resolver(platform, REPOSITORY_ROOT / "pyproject.toml", *extras)
    pins = re.findall(r"^\S+==\S+", result.stdout, re.MULTILINE)
    if result.returncode != 0 or not pins:
        raise RuntimeError(result.stderr)
    return pins


def find_pins_without_wheels(platform, pins):
    """Bisect `pins`, because uv reports only the first release that has no wheel."""
    options = ("-", "--no-deps", "--only-binary=:all:")
    result = run_resolver(platform, *options, requirements="\n".join(pins))
    if result.returncode == 0:
        return []
    if "No solution found" not in result.stderr:
        raise RuntimeError(result.stderr)
    if len(pins) == 1:
        return pins
    middle = len(pins) // 2
    halves = (pins[:middle], pins[middle:])
    return [pin for half in halves for pin in find_pins_without_wheels(platform, half)]


def main():
    failed = False
    for platform in PLATFORMS:
        source_pins = find_pins_without_wheels(platform, resolve_pins(platform))
        missing_wheels = {pin.partition("==")[0] for pin in source_pins} - ALLOWED_SOURCE_BUILDS
        status = "known missing wheels" if missing_wheels else "ok"
        # A wheel that has become available also fails, so that the README gets corrected.
        if missing_wheels != KNOWN_MISSING_WHEELS.get(platform, set()):
            status = "FAILED"
            failed = True
        compiled = ", ".join(source_pins) or "nothing"
        print(f"{platform}, Python {PYTHON_VERSION}: {status}; compiles {compiled}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
