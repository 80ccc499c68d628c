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
