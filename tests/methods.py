"""Measures the methods of `recon` on poor scans, and draws the manual's two pictures of that.

python3 tests/methods.py target/release/cubelens docs
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

Values = NDArray[np.floating[Any]]

#: The views, the degrees that they span, and the photons in a pixel of the flat.
SCANS = {"32 views": (32, 180, 1e6), "low dose": (400, 180, 1e3), "120° only": (240, 120, 1e6)}
METHODS = ["--filter ramp", "--filter hann", "--method sirt", "--method cgls", "--method tv"]
ITERATIONS = {"sirt": [10, 25, 50, 100, 200, 400], "cgls": [2, 5, 10, 20, 50, 100]}
ITERATIONS["tv"] = [5, 10, 20, 30, 50, 100, 200]
#: The attenuation of the skull in a pixel.
SKULL = 0.03


class Bench:
    def __init__(self, program: str, folder: Path, side: int = 256) -> None:
        self.program, self.folder, self.side = str(Path(program).resolve()), folder, side

    def run(self, line: str) -> tuple[Values, dict[str, Any]]:
        words = [self.program, *line.split(), "-o", "out.npy", "--json"]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, check=True)
        return np.load(self.folder / "out.npy").squeeze(), json.loads(done.stdout)

    def expose(self, views: int, span: int, photons: float | None) -> Values:
        """Saves the head's exact line integrals, with the noise of that many photons."""
        count = views * 180 // span
        lines: Values = SKULL * self.run(f"phantom --size {self.side} --angles {count}")[0][:views]
        if photons:
            counts = np.random.default_rng(1).poisson(photons * np.exp(-lines))
            lines = -np.log(np.maximum(counts, 1) / photons)
        np.save(self.folder / "scan.npy", lines.astype("f4"))
        self.recon = f"recon scan.npy --center {(self.side - 1) / 2} --angles 0..{span}"
        return lines

    def truth(self) -> Values:
        self.expose(2048, 180, None)
        return self.run(f"{self.recon} --filter shepp")[0]


def psnr(picture: Values, truth: Values) -> float:
    y, x = np.indices(truth.shape) - (len(truth) - 1) / 2
    errors = (picture - truth)[np.hypot(x, y) < len(truth) / 2]
    return float(10 * np.log10(SKULL**2 / np.mean(errors**2)))


def compare(bench: Bench, docs: Path) -> None:
    truth = bench.truth()
    sheet, chart = Figure((10, 6.3), layout="constrained"), Figure((10, 3), layout="constrained")
    rows = zip(SCANS.items(), sheet.subplots(3, 5), chart.subplots(1, 3), strict=True)
    for (name, scan), places, curves in rows:
        bench.expose(*scan)
        scores = []
        for flags, place in zip(METHODS, places, strict=True):
            picture, report = bench.run(f"{bench.recon} {flags}")
            scores.append(f"{psnr(picture, truth):.1f}")
            place.imshow(picture, "gray", vmin=0, vmax=0.5 * SKULL)
            place.set(title=flags.split()[1], xticks=[], yticks=[])
        places[0].set_ylabel(name)
        print(f"| {name} | {' | '.join(scores)} |", flush=True)
        for method, counts in ITERATIONS.items():
            weight = f"--weight {report['weight']}" if method == "tv" else ""
            line = f"{bench.recon} --method {method} {weight} --iterations"
            curve = [round(psnr(bench.run(f"{line} {count}")[0], truth), 1) for count in counts]
            curves.semilogx(counts, curve, "o-", label=method)
            print(f"    {method}: {dict(zip(counts, curve, strict=True))}", flush=True)
        curves.set(title=name, xlabel="iterations", ylabel="PSNR, dB")
    chart.axes[2].legend()
    sheet.savefig(docs / "methods.jpg", dpi=90)
    chart.savefig(docs / "convergence.png", dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare recon's methods on poor scans.")
    parser.add_argument("cubelens", help="the binary to run")
    parser.add_argument("docs", type=Path, help="where the pictures go")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(Bench(arguments.cubelens, Path(folder)), arguments.docs)


if __name__ == "__main__":
    main()
