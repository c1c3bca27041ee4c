import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples/digits/demo.py"


def test_the_demo_reads_digits_as_well_in_int8_as_in_float(tmp_path):
    done = subprocess.run([sys.executable, "-B", DEMO, tmp_path], capture_output=True, text=True, check=True)
    in_float, in_int8 = map(float, re.findall(r"(?:ONNX Runtime|LiteRT) +([\d.]+)%", done.stdout))
    assert in_float > 97
    assert in_int8 > in_float - 0.5
    assert (tmp_path / "report.html").exists()
