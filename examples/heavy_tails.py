"""Why efficiency matters: under heavy-tailed errors, least squares varies far more than M or MM.

The true line is y = 0, and the errors are t with 2 degrees of freedom.

    python examples/heavy_tails.py heavy_tails.png
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pyrobcens as rc

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("picture", help="the file to draw in")
picture = parser.parse_args().picture

rng = np.random.default_rng(0)
estimators = {"LS": rc.ols, "M": rc.m, "MM": rc.mm}
samples = [pd.DataFrame({"x": np.arange(31) / 3, "y": rng.standard_t(2, 31)}) for _ in range(50)]
fits = [{name: fit("y ~ x", sample) for name, fit in estimators.items()} for sample in samples]
slopes = pd.DataFrame([{name: fit.params["x"] for name, fit in some.items()} for some in fits])
print(slopes.std().round(3).to_frame(f"Std. deviation of {len(slopes)} slopes"))

figure, axes = plt.subplots(1, 2, figsize=(9, 3.9), layout="constrained")
worst = slopes["LS"].abs().nlargest(2).index
for ax, sample in zip(axes, worst, strict=True):
    rc.plots.lines(fits[sample], labels=0, ax=ax).set_title(f"Sample {sample + 1}")
figure.suptitle("The two samples on which least squares does worst")
figure.savefig(picture, dpi=150)
