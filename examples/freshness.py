"""Compares two half-lives, and a copy that is three days behind, on the demo's held-out days.

Needs what train.py needs. The demo's items never change their appeal, so there a long memory does best.
"""

import joinery
import numpy
import pandas
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

dataset = joinery.Client().dataset("feed_sampled", version=1)
cut = pandas.Timestamp(dataset.manifest["span"]["to"]) - pandas.Timedelta(days=5)
# In the first days every count is still growing from nothing.
_, warm = dataset.split(pandas.Timestamp(dataset.manifest["span"]["from"]) + pandas.Timedelta(days=7))
train, test = (part.to_pandas() for part in warm.split(cut))

print(f"Log loss on {len(test)} examples from {cut:%Y-%m-%d} on; lower is better")
for feature in [None, *dataset.manifest["definition"]["features"]]:
    columns = ["position", feature] if feature else ["position"]
    model = LogisticRegression().fit(numpy.log1p(train[columns]), train.clicked, sample_weight=train.weight)
    loss = log_loss(test.clicked, model.predict_proba(numpy.log1p(test[columns]))[:, 1], sample_weight=test.weight)
    print(f"{feature or 'position alone':<24} {loss:.4f}")
