import os
import subprocess
import sys

import pytest

CALLER = """
from sweepzip_models.kernel import kernel
from shapes import sides
from shapes.middle import scaled

@kernel
def area(x):
    return scaled(x) + sides.MARGIN

@kernel
def double(x):
    return 2 * x
"""
MIDDLE = """
from sweepzip_models.kernel import inline
from shapes.sides import TABLE

@inline
def scaled(x):
    return x * TABLE[1]
"""
SIDES = "import numpy as np\nTABLE, MARGIN = np.array([1, 2]), 100\n"
NOTICE = "Compiling kernels"


@pytest.fixture
def package(tmp_path):
    (tmp_path / "shapes").mkdir()
    for name, text in {"__init__": "", "caller": CALLER, "middle": MIDDLE, "sides": SIDES}.items():
        (tmp_path / f"shapes/{name}.py").write_text(text)
    return tmp_path / "shapes"


def run(package):
    """The result of one kernel, and what a process that runs two says on stderr."""
    code = "from shapes.caller import *; double(1); print(area(3))"
    cache = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(package.parent / "home")}
    done = subprocess.run(
        [sys.executable, "-Bc", code],
        cwd=package.parent,
        env=os.environ | cache,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout), done.stderr


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_only_the_first_run_says_once_that_it_compiles(package):
    assert run(package)[1].count(NOTICE) == 1
    assert run(package) == (106, "")


def test_a_kernel_follows_changes_in_other_files(package):
    assert run(package)[0] == 3 * 2 + 100
    edit(package / "middle.py", "x * TABLE", "x + TABLE")
    assert run(package)[0] == 3 + 2 + 100
    edit(package / "sides.py", "[1, 2]", "[1, 7]")
    assert run(package)[0] == 3 + 7 + 100
    edit(package / "sides.py", "100", "200")
    assert run(package)[0] == 3 + 7 + 200


def test_an_installation_that_cannot_be_written_to_uses_the_home_folder(package):
    (package / "__pycache__").touch()  # Unlike permissions, a file in the way also stops root.
    assert NOTICE in run(package)[1]
    assert run(package) == (106, "")


def test_with_nowhere_to_write_it_runs_and_says_what_to_set(package):
    (package / "__pycache__").touch()
    (package.parent / "home").touch()
    result, said = run(package)
    assert result == 106 and said.count("NUMBA_CACHE_DIR") == 1
