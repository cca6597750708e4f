"""Encamped and exploratory movement of four elk (Morales et al. 2004), by distance to water.

The file has the columns ID, step, angle and dist_water; the R package moveHMM has the tracks.
"""

import sys

import pandas as pd

from elmark import distributions as dist
from elmark import hmm

elk = pd.read_csv(sys.argv[1])
moves = {"step": dist.Gamma(zero_mass=True), "angle": dist.VonMises()}
model = hmm.HMM(2, moves, transition_covariates=["dist_water"], groups="ID", random_state=0)
print(model.fit(elk).summary(elk))

model.state_labels = ["encamped", "exploring"]  # states are numbered from short steps to long
print(pd.crosstab(elk["ID"], model.predict(elk), normalize="index").round(2))
for metres in (0, 500, 2000):
    share = model.get_stationary_distribution({"dist_water": metres})[1]
    print(f"{metres:4} m from water, an elk explores {share:.0%} of the time")
print(model.residuals(elk).describe().round(2))
