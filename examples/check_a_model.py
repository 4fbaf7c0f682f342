"""Check a least-squares model of your own with robust fits, and list the rows that matter.

python examples/check_a_model.py crime.csv "crime ~ poverty + single" panel.png --index state
"""

import argparse

import pandas as pd

import pyrobcens as rc

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("csv", help="the data")
parser.add_argument("formula", help="the model")
parser.add_argument("picture", help="the file to draw the MM fit's diagnostics in")
parser.add_argument("--index", help="the column that names the rows")
arguments = parser.parse_args()

data, model = pd.read_csv(arguments.csv, index_col=arguments.index), arguments.formula
fits = {
    "ls": rc.ols(model, data),
    "rreg": rc.rreg(model, data),
    "m": rc.m(model, data),
    "lav": rc.lav(model, data),
    "mm85": rc.mm(model, data, efficiency=0.85),
}
print(rc.compare(fits), end="\n\n")

rows = rc.plots.outlier_classes(fits["mm85"])
outliers = rows[rows["class"].isin(["vertical outlier", "bad leverage"])]
print(outliers.sort_values("residual", key=abs, ascending=False).round(2))
fits["mm85"].plot().savefig(arguments.picture, dpi=150)
