"""Print every speed goal beside what this machine measures: `uv run --group benchmark python benchmarks`."""

import argparse
import compileall
import sysconfig
import tempfile
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
MET = {True: "yes", False: "no", None: ""}
NAMES = sorted(path.stem for path in HERE.glob("[a-z]*.py") if "\ndef rows(" in path.read_text())

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
parser.add_argument("--scale", type=float, default=1, help="share of the full input size")
arguments = parser.parse_args()

for package in (sysconfig.get_path("purelib"), "hbdscope", "schemas", "transforms", "flows"):
    compileall.compile_dir(HERE.parent / package, quiet=2)
print("| Work | Measured | Goal | Met |\n|---|---|---|---|")
for name in arguments.names or NAMES:
    with tempfile.TemporaryDirectory() as folder:
        for work, measured, goal, is_met in import_module(name).rows(Path(folder), arguments.scale):
            print(f"| {work} | {measured} | {goal} | {MET[is_met]} |", flush=True)
