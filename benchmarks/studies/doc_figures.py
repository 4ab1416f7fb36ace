"""Copies the main figure of each finished study into docs/figures/, in few colours.

python benchmarks/studies/doc_figures.py runs/paml-fig1-quick runs/lecture-samples-quick ...
"""

import sys
from pathlib import Path

from PIL import Image

from dynaware.store import open_folder, read_json

for folder in map(Path, sys.argv[1:]):
    study, figure = open_folder(folder)["study"], read_json(folder / "report.json")["figures"][0]
    picture = Image.open(folder / "report" / f"{figure['name']}.png").convert("RGB")
    target = Path(__file__).parents[2] / "docs" / "figures" / f"{study}.png"
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        target, optimize=True
    )
    print(target.name, f"{target.stat().st_size // 1000} kB")
