"""Fitted models can be pickled, as joblib and multiprocessing do."""

import pickle

import flax.linen as nn
import joblib
import pandas as pd
import pytest

import jaxts
from tests.cases import SMALL_BTSF_OVERRIDES, make_labeled_series, make_long_table
from tests.tables import make_sine_frame

FRAME = make_sine_frame(120)
SERIES_TABLE = make_long_table(*make_labeled_series())


@pytest.mark.parametrize(
    ("fit_model", "data"),
    [
        (lambda: jaxts.fit(FRAME, 4, model="mlp", overrides={"train.epochs": 1}), FRAME),
        (lambda: jaxts.classify(SERIES_TABLE, SERIES_TABLE, overrides=SMALL_BTSF_OVERRIDES), SERIES_TABLE),
        (lambda: jaxts.detect(FRAME, FRAME, overrides=SMALL_BTSF_OVERRIDES, lookback=8), FRAME),
    ],
    ids=["forecaster", "classifier", "detector"],
)
def test_copy_of_used_model_predicts_the_same(fit_model, data, tmp_path):
    model = fit_model()
    model.save(tmp_path)
    for original in (model, jaxts.load(tmp_path)):
        expected = original.predict(data)
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(original)).predict(data), expected)


def test_worker_process_returns_model_of_class_without_file():
    def fit_model(frame):
        class Linear(nn.Module):
            horizon: int

            @nn.compact
            def __call__(self, inputs):
                return nn.Dense(self.horizon)(inputs.swapaxes(1, 2)).swapaxes(1, 2)

        model = jaxts.fit(frame, 4, model=Linear, lookback=7, overrides={"train.epochs": 1})
        return model, model.predict()

    ((model, expected),) = joblib.Parallel(2)([joblib.delayed(fit_model)(FRAME)])
    pd.testing.assert_frame_equal(model.predict(), expected, rtol=1e-5)
