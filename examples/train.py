"""Trains a click model on the demo's datasets, and shows position bias and what sampling weights are for.

Needs `pip install "./sdk/python[pandas]" scikit-learn`, and JOINERY_URL and JOINERY_KEY as `joinery demo` prints them.
"""

import joinery
import numpy
import pandas
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss


def inputs_of(frame: pandas.DataFrame) -> numpy.ndarray:
    prior = frame.input_ctr_prior.fillna(frame.input_ctr_prior.median())
    return numpy.column_stack([numpy.log(prior), numpy.log1p(frame.position)])


client = joinery.Client()
whole, sampled = client.dataset("feed", version=1), client.dataset("feed_sampled", version=1)
cut = pandas.Timestamp(whole.manifest["span"]["to"]) - pandas.Timedelta(days=4)
train, test = sampled.split(cut)[0].to_pandas(), whole.split(cut)[1].to_pandas()
print(f"Training on {len(train)} sampled examples, testing on all {len(test)} from {cut:%Y-%m-%d} on\n")

weighted = LogisticRegression().fit(inputs_of(train), train.clicked, sample_weight=train.weight)
unweighted = LogisticRegression().fit(inputs_of(train), train.clicked)
print(f"True click rate   {test.clicked.mean():.3f}")
for name, model in (("With weights", weighted), ("Without weights", unweighted)):
    predicted = model.predict_proba(inputs_of(test))[:, 1]
    print(f"{name:<17} {predicted.mean():.3f} predicted, log loss {log_loss(test.clicked, predicted):.3f}")

# The ranker puts its best items first, so the raw rate mixes the position with the item. The model tells them apart.
print("\nPosition  click rate  the same items, if shown there")
for position, shown in test.groupby("position"):
    there = weighted.predict_proba(inputs_of(test.assign(position=position)))[:, 1]
    print(f"{position:>8}  {shown.clicked.mean():>10.3f}  {there.mean():>30.3f}")
