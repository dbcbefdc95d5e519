import numpy as np
import pandas as pd

import jaxts


def test_auto_selects_mlp_for_nonlinear_series():
    generator = np.random.default_rng(0)
    values = [0.3]
    for _ in range(3000):
        values.append(3.8 * values[-1] * (1 - values[-1]) + generator.uniform(-0.005, 0.005))

    metrics = jaxts.fit(pd.DataFrame({"y": values}), 1, lookback=4, refit=False).metrics

    assert metrics["choice"]["mlp"]["weight"] > 0.5
    assert metrics["test"]["mae"] < 0.25 * metrics["baselines"]["linear"]["test"]["mae"]
