import shutil
import subprocess
import sys

from tests.support import ROOT

KERNEL = "from phrasebar.compiled import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_cached_kernel_is_rebuilt_when_one_that_it_calls_changes(tmp_path):
    (package := tmp_path / "phrasebar/policy").mkdir(parents=True)
    (package / "__init__.py").touch()
    shutil.copy(ROOT / "core/phrasebar/compiled.py", package.parent)
    (package / "outer.py").write_text(KERNEL.format("from .inner import inner", "outer", "inner()"))
    for value in ("1", "22"):
        (package / "inner.py").write_text(KERNEL.format("", "inner", value))
        code = "from phrasebar.policy.outer import outer; print(outer())"
        assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split() == [
            value.encode()
        ]
