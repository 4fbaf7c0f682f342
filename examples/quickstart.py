"""A Tobit fit and an MM fit on data that ship with the library."""

import pyrobcens as rc

tobit = rc.tobit("affairs ~ age + yearsmarried + rating", rc.datasets.affairs(), left=0)
print(tobit.summary(), end="\n\n")

mm = rc.mm("light ~ temperature", rc.datasets.stars())
print(mm.summary())
