"""Hamilton's (1989) dating of US recessions from the growth of GNP, 1951-1984.

The file has the columns quarter, rgnp and nber_recession; statsmodels has the series.
"""

import sys

import pandas as pd

from elmark import distributions as dist
from elmark import hmm

gnp = pd.read_csv(sys.argv[1], index_col="quarter")
growth = dist.Normal(lags=4, about_mean=True, shared=["lags", "variance"])
model = hmm.HMM(2, {"rgnp": growth}, start="stationary", random_state=0).fit(gnp)
print(model.summary(gnp))

is_low = model.predict_proba(gnp)[0] > 0.5  # states are numbered from low to high
for _, spell in gnp[is_low].groupby((~is_low).cumsum()):
    print(f"recession from {spell.index[0]} to {spell.index[-1]}")
print(f"agrees with the NBER in {(is_low == gnp['nber_recession']).mean():.0%} of the quarters")
print("growth expected in the next year:", model.forecast(gnp, n_steps=4).mean[:, 0].round(2))
