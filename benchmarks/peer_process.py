"""Call a function in the Python interpreter that BENCHMARK_PEER_PYTHON names.

CatBoost and scikit-learn-intelex have no build for Python 3.15; `peer-requirements.txt` describes
their environment. The modules that run there are this one, `baselines`, `peers` and `report`. They
must be valid Python 3.14, and must not import randommachines.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

INTERPRETER_VARIABLE = "BENCHMARK_PEER_PYTHON"
REPOSITORY_ROOT = Path(__file__).parents[1]


def find_peer_interpreter() -> str:
    """Return the path of the interpreter, or exit with instructions to set it up."""
    name = os.environ.get(INTERPRETER_VARIABLE, "")
    path = shutil.which(name)
    if path is None:
        sys.exit(
            f"{INTERPRETER_VARIABLE} is {name!r}; expected the path of a Python interpreter. "
            "benchmarks/peer-requirements.txt has the commands that set one up."
        )
    return path


def call_in_peer_process[T](function: Callable[..., T], *arguments: object) -> T:
    """Return `function(*arguments)`, evaluated in a new process of the peer interpreter.

    `function` must do its own timing, so that start-up and transfer are excluded.
    """
    # A file is used because native libraries may write to the standard output.
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "call.pickle")
        path.write_bytes(pickle.dumps((function, arguments)))
        command = [find_peer_interpreter(), "-m", "benchmarks.peer_process", path]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}, check=True)
        return pickle.loads(path.read_bytes())


def execute_call(path: Path) -> None:
    """Replace the pickled call in `path` with its pickled result."""
    sys.modules["randommachines"] = None  # importing it now raises ModuleNotFoundError
    function, arguments = pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    execute_call(Path(sys.argv[1]))
