import sys
from pathlib import Path

# The tests run the benchmarks' own studies, at a small size.
sys.path.append(str(Path(__file__).parents[2] / "benchmarks" / "learning"))
