"""Install quantscope into .venv beside this file, then run it or its checks.

    python bootstrap.py demo               open the demo
    python bootstrap.py ARGUMENTS          run `quantscope ARGUMENTS`
    python bootstrap.py test [ARGUMENTS]   run ruff, mypy, the import contracts, `pytest ARGUMENTS`

Only Python is needed. System packages that Qt lacks are installed if you are root; otherwise the
line that installs them is printed.
"""

import hashlib
import importlib.util
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

# An older Python 3 has to get this far, so the whole file keeps to syntax that it can read.
if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(
        f"quantscope needs Python 3.11 or newer, and this is {sys.version.split()[0]}. "
        "Install a newer one and start again with it: python3.11 bootstrap.py demo"
    )

import tomllib

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
WINDOW_COMMANDS = ("demo", "open")
# A later `-n 0` runs the tests in one process.
IN_PARALLEL = ("--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal")

# The package cannot be imported before it is installed.
system = SimpleNamespace(**runpy.run_path(str(ROOT / "widgets" / "system.py")))


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["test"]:
        return test(arguments[1:])
    opens_window = not arguments or arguments[0] in WINDOW_COMMANDS
    # With no display the demo is printed, so it can go ahead without Qt's libraries.
    if opens_window and not provide(system.missing_for_qt()) and system.has_display():
        return 2
    install(for_tests=False)
    command = [program("quantscope"), *arguments]
    if os.name == "posix":
        # Ctrl+C is then quantscope's to handle.
        os.execv(command[0], command)
    return subprocess.call(command)


def test(pytest_arguments: list[str]) -> int:
    """Run every check, even after one has failed."""
    missing = system.missing_for_qt("offscreen")
    if sys.platform == "linux" and not shutil.which("g++"):
        missing.append(system.Need("g++", "g++", "gcc-c++", "gcc"))
    if not provide(missing):
        return 2
    install(for_tests=True)
    with tempfile.TemporaryDirectory() as folder:
        installed = Path(folder)
        copy_as_installed(installed)
        shutil.copy(ROOT / "pyproject.toml", installed)
        checks = [
            ("ruff check", ["."], ROOT),
            ("ruff format", ["--check", "."], ROOT),
            ("mypy", ["--cache-dir", str(ROOT / ".mypy_cache"), "-p", "quantscope"], installed),
            ("lint-imports", ["--no-cache"], installed),
            ("pytest", [*IN_PARALLEL, *pytest_arguments], ROOT),
        ]
        failed = [name for name, arguments, place in checks if not passes(name, arguments, place)]
    say(f"Failed: {', '.join(failed)}." if failed else "All checks passed.")
    return 1 if failed else 0


def passes(name: str, arguments: list[str], place: Path) -> bool:
    say(f"\n== {name}")
    tool, *subcommand = name.split()
    return subprocess.call([program(tool), *subcommand, *arguments], cwd=place) == 0


def copy_as_installed(destination: Path) -> None:
    """Copy the source under its import names, since mypy and import-linter go by folder names."""
    for package, folder in sorted(project()["tool"]["setuptools"]["package-dir"].items()):
        shutil.copytree(
            ROOT / folder,
            destination.joinpath(*package.split(".")),
            ignore=shutil.ignore_patterns("__pycache__"),
        )


def provide(missing: list) -> bool:
    """Install system packages if root may; otherwise say how. True if none is left missing."""
    if not missing:
        return True
    commands = system.install_commands(missing)
    if commands and system.is_root():
        say(f"Installing {', '.join(need.name for need in missing)}.")
        unattended = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        # Only the last one counts: a single stale source fails an update, but not the install.
        codes = [subprocess.call(each, stdout=sys.stderr, env=unattended) for each in commands]
        if codes[-1] == 0:
            return True
    say(system.advice(missing))
    return False


def install(for_tests: bool) -> None:
    """An editable install, so it follows the checkout and lasts until pyproject.toml changes."""
    state = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / "quantscope.stamp"
    plain, full = f"{state} run", f"{state} test"
    enough = [full] if for_tests else [full, plain]
    if stamp.is_file() and stamp.read_text() in enough and shutil.which("python", path=SCRIPTS):
        return
    create_environment()
    say(f"Installing quantscope into {VENV}. The first time takes a few minutes.")
    # One test builds a wheel, which takes the build's own requirements.
    wanted = [".[test]", *project()["build-system"]["requires"]] if for_tests else ["."]
    pip = [program("python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # Where the newest Qt or OpenCV has no wheel for this system, pip would try to compile it.
    pip.append("--prefer-binary")
    if subprocess.call([*pip, "--editable", *wanted], cwd=ROOT, stdout=sys.stderr):
        sys.exit("pip could not install quantscope. Its message is above; mend that and retry.")
    stamp.write_text(full if for_tests else plain)


def create_environment() -> None:
    if all(shutil.which(name, path=SCRIPTS) for name in ("python", "pip")):
        return
    # Debian and Ubuntu ship this part of Python apart from the rest.
    if not importlib.util.find_spec("ensurepip"):
        apt = f"python3.{sys.version_info.minor}-venv"
        if not provide([system.Need("Python's venv module", apt, "python3-pip", "python")]):
            sys.exit(2)
    if subprocess.call([sys.executable, "-m", "venv", str(VENV)], stdout=sys.stderr):
        sys.exit(f"Cannot create {VENV}. Delete it if it exists, and make {ROOT} writable.")


def program(name: str) -> str:
    return shutil.which(name, path=SCRIPTS) or sys.exit(
        f"{SCRIPTS} holds no {name}. Delete {VENV} and start again."
    )


def project() -> dict:
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def say(message: str) -> None:
    # Standard output belongs to the command that is run.
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
