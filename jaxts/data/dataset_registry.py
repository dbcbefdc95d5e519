"""The named data sets, and finding or downloading their files."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import get_local_cache_directory

HOST = "https://raw.githubusercontent.com/"
_TIME_MMD = "AdityaLab/Time-MMD/00281e2d86058286d5548b15a7670e8eda57ef62/"
_ETT_HOURLY_END_ROWS = (8640, 11520, 14400)


@dataclass(frozen=True)
class NamedDataset:
    """A public file, pinned by its hash.

    Attributes:
        file: Its path under `JAXTS_DATA`.
        url_path: Its path under `HOST`.
        end_rows: The rows at which training, validation and test end, where the standard split is not 70/10/20.
        test_fraction: The fraction of the rows in the test part, where 70% are in the training part.
        series_are_channels: The file lists one series on each line, and the benchmark treats them as one.
    """

    description: str
    file: str
    url_path: str
    sha256: str
    end_rows: tuple[int, int, int] | None = None
    test_fraction: float = 0.2
    series_are_channels: bool = False

    def fetch_file(self) -> Path:
        """Return the path of the copy under `JAXTS_DATA`, or else of one that is downloaded once.

        Raises:
            JaxtsError: If the download fails, or the file has another hash.
        """
        data_directory = os.environ.get("JAXTS_DATA")
        if data_directory and (path := Path(data_directory).expanduser() / self.file).is_file():
            if hashlib.sha256(path.read_bytes()).hexdigest() != self.sha256:
                raise JaxtsError(
                    f"{path} is not the published file: its sha256 differs. "
                    "Replace it, or give its path as data.source to use it as a file of your own."
                )
            return path
        import pooch

        url = HOST + self.url_path
        pooch.get_logger().setLevel("WARNING")
        try:
            return Path(
                pooch.retrieve(url, f"sha256:{self.sha256}", Path(self.file).name, get_local_cache_directory() / "data")
            )
        except (OSError, ValueError) as error:
            cause = "its sha256 is not the expected one" if type(error) is ValueError else type(error).__name__
            raise JaxtsError(
                f"The download of {url} failed ({cause}). "
                f"Try again, or save the file as {self.file} in a directory and set JAXTS_DATA to that directory."
            ) from error


NAMED_DATASETS = {
    "etth1": NamedDataset(
        "ETTh1: transformer loads and oil temperature, hourly (Zhou et al., 2021; CC BY-ND 4.0)",
        "forecasting/ETTh1.csv",
        "zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTh1.csv",
        "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066",
        end_rows=_ETT_HOURLY_END_ROWS,
    ),
    "etth2": NamedDataset(
        "ETTh2: a second transformer, hourly (Zhou et al., 2021; CC BY-ND 4.0)",
        "forecasting/ETTh2.csv",
        "zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTh2.csv",
        "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b",
        end_rows=_ETT_HOURLY_END_ROWS,
    ),
    "ettm1": NamedDataset(
        "ETTm1: the first transformer, every 15 minutes (Zhou et al., 2021; CC BY-ND 4.0)",
        "forecasting/ETTm1.csv.gz",
        "darfire/flax-lmu/0b0041ad61acaca39ad0a1fa6722212fb7cb4c80/data/ETTm1.csv.gz",
        "05b083c9817b620c9b8771d26ca4a9f70eec0fb32e7a4d5c8f4553e20aaf2e33",
        end_rows=(34560, 46080, 57600),
    ),
    "ili": NamedDataset(
        "ILI: influenza-like illness, weekly (US CDC FluView, as cut by Wu et al., 2021)",
        "forecasting/national_illness.csv",
        "Xieyyyy/NEMoTS/0f58be8b0f77af83112592831b93efa728d0e929/dataset/illness/national_illness.csv",
        "8594cecb98c6f2f9dc014eca11c4d5d1e38ad5ce6ed0592d4abe65b146fce395",
    ),
    "exchange": NamedDataset(
        "Exchange: eight currencies, daily (Lai et al., 2018, as cut by Wu et al., 2021)",
        "forecasting/exchange_rate.csv",
        "Xieyyyy/NEMoTS/0f58be8b0f77af83112592831b93efa728d0e929/dataset/exchange_rate/exchange_rate.csv",
        "d55e7aa2641009814a18ba3279431b13f6d413b0eab195b9ff21988d8cf94e97",
    ),
    "fred-md": NamedDataset(
        "FRED-MD: 107 economic indicators, monthly (McCracken and Ng, 2016; Monash archive)",
        "forecasting/fred_md_dataset.tsf",
        "naymatkhaana/llm4cast/cada698e9727e5077e2361e8729a0752fd4d420f/"
        "dataset/datam/fred_md_dataset/fred_md_dataset.tsf",
        "b62383200451cd400e372583f76dfd4054d7045fe1a7ee994d97734c8cf62f3d",
        series_are_channels=True,
    ),
    "los-loop": NamedDataset(
        "Los-loop: speeds at 207 road sensors, every 5 minutes, without dates (Zhao et al., T-GCN)",
        "forecasting/los_speed.csv",
        "lehaifeng/T-GCN/219a2346f5bf68d54d91a948e7a41a08f9edc46b/data/los_speed.csv",
        "7b732d86ae32b2930595becba28aff39dacbfb2197e250fc0332e1744ce2cbf4",
    ),
    "gdelt": NamedDataset(
        "GDELT: ten types of news event in the US, daily, with model-written summaries (Jia et al., 2024)",
        "text/gdelt/US-2022-08-17-2023-07-31-text_ts.csv",
        "Flora-jia-jfr/GPT4MTS-Prompt-based-Large-Language-Model-for-Multimodal-Time-series-Forecasting/"
        "c85e74b2fd7048f5ef601453e5bcb9f6073cd3b4/dataset/demo_data/US-2022-08-17-2023-07-31-text_ts.csv",
        "7f07d455da2191bca228b63aeb3a1e9d65d34e0e4111e19382eb6b57e32d3e5e",
        test_fraction=0.1,
    ),
    "energy": NamedDataset(
        "Time-MMD Energy: US petrol prices, weekly (Liu et al., 2024)",
        "text/time-mmd/Energy/Energy.csv",
        _TIME_MMD + "numerical/Energy/Energy.csv",
        "94313cefb3459f04b58ec814da5d817a694e767cc52de0ce09d4de4efdad02ee",
    ),
}
NAMED_TEXTS = {
    "energy-reports": NamedDataset(
        "Time-MMD Energy's texts: facts that a model took from weekly reports (Liu et al., 2024)",
        "text/time-mmd/Energy/Energy_report.csv",
        _TIME_MMD + "textual/Energy/Energy_report.csv",
        "36fa229dca003f40d4fb8c816a8ddfde2e020fca1f14572b3ce81a368e948fe8",
    ),
}
