import subprocess
import sys


def test_a_cached_kernel_follows_a_change_in_one_that_it_calls(tmp_path):
    header = "from offbeat.online.jit import lean\n"
    (tmp_path / "outer.py").write_text(f"{header}from inner import inner\n@lean\ndef outer(): return inner()\n")

    def answer(value):
        (tmp_path / "inner.py").write_text(f"{header}@lean\ndef inner(): return {value}\n")
        script = "from outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"
        return subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True, text=True).stdout

    assert answer(1) == "1 0\n"
    assert answer(22) == "22 0\n"


def test_a_cache_that_names_a_renamed_class_is_compiled_afresh(tmp_path):
    script = """from typing import NamedTuple
from offbeat.online.jit import lean
class NAME(NamedTuple):
    value: int
@lean
def double(box):
    return 2 * box.value
print(double(NAME(21)))
"""
    for name in ("Before", "After"):
        (tmp_path / "kernels.py").write_text(script.replace("NAME", name))
        done = subprocess.run([sys.executable, "-c", "import kernels"], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == "42\n", done.stderr
