import os
import shutil
import subprocess
import sys
from pathlib import Path

import kithrec

HEADER = "from kithrec.community.compiled import kernel\n"
MODULES = {
    "constant": "VALUE = 1\n",
    "callee": HEADER + "from kithrec.constant import VALUE\n@kernel\ndef get_value(): return VALUE\n",
    "caller": HEADER + "from kithrec import callee\n@kernel\ndef call_kernel(): return callee.get_value()\n",
}
SCRIPT = "from kithrec.caller import call_kernel; print(call_kernel(), call_kernel.stats.cache_hits.total())"


def test_a_kernel_is_compiled_again_when_a_constant_of_its_callee_changes(tmp_path):
    package = tmp_path / "kithrec"
    shutil.copytree(Path(kithrec.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in MODULES.items():
        (package / f"{name}.py").write_text(source)

    def get_value_and_cache_hits():
        variables = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=variables, text=True).split()

    assert get_value_and_cache_hits() == ["1", "0"]
    assert get_value_and_cache_hits() == ["1", "1"]
    (package / "constant.py").write_text("VALUE = 22\n")
    for index_file in package.rglob("*.nbi"):
        index_file.write_bytes(b"unreadable")
    assert get_value_and_cache_hits() == ["22", "0"]
