"""Run a command in the project's own environment, which is made on first use: python3 run.py COMMAND [ARGUMENT ...]"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def prepare(target: str) -> None:
    """Install `target` at the locked versions, unless that has been done since the requirements last changed."""
    stamp, lock = ENVIRONMENT / f"installed {target}", ROOT / "requirements.lock"
    requirements = lock.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == requirements:
        return
    print(f"Installing into {ENVIRONMENT}. This happens once.", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    install = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--constraint", lock.name, "--editable", target]
    if subprocess.run(install, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_bytes(requirements)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    prepare("." if sys.argv[1] == "regem" else ".[dev]")
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    sys.exit(subprocess.run([PROGRAMS / sys.argv[1], *sys.argv[2:]], env={**os.environ, "PATH": path}).returncode)
