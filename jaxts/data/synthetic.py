"""A generated series, for trying things without a download."""

import numpy as np
import pandas as pd


def make_synthetic_frame(day_count: int = 120, seed: int = 0) -> pd.DataFrame:
    """Return hourly temperature, solar power, and a demand that depends on both and on the day of the week."""
    generator = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=24 * day_count, freq="h")
    day_angle = 2 * np.pi * times.hour.to_numpy() / 24

    def sample_weather(half_life_hours: float) -> np.ndarray:
        smoothed = (
            pd.Series(generator.normal(size=len(times) + 500)).ewm(halflife=half_life_hours).mean().to_numpy()[500:]
        )
        return smoothed / smoothed.std()

    temperature = 12 + 3 * sample_weather(60) - 4 * np.cos(day_angle - 0.8)
    solar = 30 * np.maximum(0, -np.cos(day_angle)) / (1 + np.exp(-1 - 0.7 * sample_weather(40)))
    activity = np.where(times.day_of_week < 5, 1.0, 0.7)
    demand = (
        80
        + activity * (14 * -np.cos(day_angle - 0.5) + 7 * -np.cos(2 * day_angle - 1.2))
        - 1.2 * temperature
        - 0.3 * solar
    )
    columns = {
        "synthetic demand": demand + generator.normal(0, 1.2, len(times)),
        "synthetic temperature": temperature + generator.normal(0, 0.3, len(times)),
        "synthetic solar": solar,
    }
    return pd.DataFrame({"time": times, **columns})
