"""Calendar dates in any spelling, with one order of day, month and year for the whole column."""

import datetime
import re
from itertools import pairwise

import numpy as np

from jaxts.data.messages import quote_cell
from jaxts.data.readers.columns.weeks import convert_weeks
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import MONTH_NUMBERS, split_tokens
from jaxts.errors import JaxtsError

FIELD_INDICES = {"day": (2, 1, 0), "month": (2, 0, 1), "year": (0, 1, 2)}
"""The indices of the year, the month and the day in a date, by which of them comes first."""
_MAX_TWO_DIGIT_YEAR = 2048
_INVALID_FIELDS = (0, 0, 0)
_PERIOD_MONTHS = {"q": 3, "t": 3, "h": 6, "s": 6}
_WEEK_LABEL = re.compile(r"(\d{4})\W*(wk?|kw|week)?\W*(\d\d?)")

Fields = tuple[int, int, int]


def parse_days(cells: list[str], column_name: str, context: ReadContext) -> np.ndarray:
    """Convert distinct `cells` to `datetime64[D]`, with NaT for those that are not dates.

    Raises:
        JaxtsError: If the cells contradict the option `date_order`, mix two orders, or fit two equally well.
    """
    cells = _resolve_pairs(cells, column_name)
    if (weeks := _parse_week_labels(cells, context)) is not None:
        return weeks
    cell_fields = [_split_fields(cell) for cell in cells]
    readings = {
        order: _convert_fields([fields.get(order, _INVALID_FIELDS) for fields in cell_fields])
        for order in FIELD_INDICES
    }
    is_valid = {order: ~np.isnat(days) for order, days in readings.items()}
    max_valid_count = max(mask.sum() for mask in is_valid.values())
    order: str | None = context.options.date_order
    if order and is_valid[order].sum() < max_valid_count:
        example = cells[int((np.any(list(is_valid.values()), axis=0) & ~is_valid[order]).argmax())]
        raise JaxtsError(
            f"{quote_cell(example)} in column {quote_cell(column_name)} does not have the {order} first. "
            "Change date_order."
        )
    if not max_valid_count:
        return readings["day"]

    best_readings = {order: days for order, days in readings.items() if is_valid[order].sum() == max_valid_count}
    previous_order = context.previous.date_order
    if not order and previous_order in best_readings and not _find_swapped_cells(is_valid, str(previous_order)).any():
        order = previous_order
    if not order:
        order = _select_order(best_readings, cells, column_name)
        if (is_swapped := _find_swapped_cells(is_valid, order)).any():
            raise JaxtsError(
                f"Column {quote_cell(column_name)} mixes day-first and month-first dates, as in "
                f"{quote_cell(cells[int(is_swapped.argmax())])}. Write them all as 2024-01-31."
            )
        index = int(is_valid[order].argmax())
        if len(set(cell_fields[index].values())) > 1 or cell_fields[index][order][0] < 100:
            context.add_note(f"Dates such as {quote_cell(cells[index])} are read as {readings[order][index]}.")
    if not all(np.array_equal(days, readings[order], equal_nan=True) for days in readings.values()):
        context.record(date_order=order)
    return readings[order]


def combine_fields(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return the dates as `datetime64[D]`, with NaT where there is no such date."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_valid = (year > 0) & (year < 10_000) & (month > 0) & (month < 13) & (days.astype("datetime64[M]") == months)
    return np.where(is_valid, days, np.datetime64("NaT", "D"))


def _parse_week_labels(cells: list[str], context: ReadContext) -> np.ndarray | None:
    """Return the days of labels such as 2024-W05, or of such as 2024-05 if they go well beyond 12."""
    matches = [_WEEK_LABEL.fullmatch(cell) for cell in cells]
    years, weeks = np.array([(match[1], match[3]) if match else (0, 0) for match in matches], np.int64).reshape(-1, 2).T
    has_letters = any(match and match[2] for match in matches)
    are_weeks = has_letters or context.previous.week_system or len(np.unique(weeks[weeks > 12])) > 1
    return convert_weeks(years, weeks, context) if are_weeks and 2 * np.count_nonzero(years) > len(cells) else None


def _find_swapped_cells(is_valid: dict[str, np.ndarray], order: str) -> np.ndarray:
    """Return a mask of the cells that are dates only with the day and the month swapped."""
    return (is_valid["day"] | is_valid["month"]) & ~is_valid[order] & (order != "year")


def _resolve_pairs(cells: list[str], column_name: str) -> list[str]:
    """Only the whole column shows whether 2001/02 is a month or a season, and whether Jan-02 has a year."""
    seasons = [re.fullmatch(r"(\d{4})[-/](\d\d|\d{4})", cell) for cell in cells]
    if len(cells) > 2 and all(pair and (int(pair[2]) - int(pair[1])) % 100 == 1 for pair in seasons):
        return [cell[:4] + "-01" for cell in cells]
    pairs = [pair for cell in cells if (pair := re.fullmatch(r"([a-z]+)\W(\d\d)", cell))]
    same_month_count = sum(first[1] == second[1] for first, second in pairwise(pairs))
    if len({pair[1] for pair in pairs}) > 1 and 2 * same_month_count > len(cells):
        raise JaxtsError(
            f"Dates such as {quote_cell(pairs[0][0])} in column {quote_cell(column_name)} have no year. "
            f"Add it, or set text to {quote_cell(column_name)} to take the rows in their order."
        )
    return cells


def _select_order(readings: dict[str, np.ndarray], cells: list[str], column_name: str) -> str:
    """Of the orders that fit equally many dates, return the one that makes a far more regular series."""
    densities = {order: _compute_density(days) for order, days in readings.items()}
    best_order = max(densities, key=densities.__getitem__)
    best_days = readings[best_order]
    other_orders = [
        order
        for order, days in readings.items()
        if densities[order] > densities[best_order] / 2 and not np.array_equal(days, best_days, equal_nan=True)
    ]
    if not other_orders:
        return best_order
    other_days = readings[other_orders[0]]
    index = int(((other_days != best_days) & ~np.isnat(other_days)).argmax())
    if "day" in (best_order, *other_orders) and re.match(r"\d+\.\d+\.|\d+\W?[a-z]{3}", cells[index]):
        # Nobody writes the month first with points, and 31-Jan-24 is how spreadsheets write dates.
        return "day"
    raise JaxtsError(
        f"{quote_cell(cells[index])} in column {quote_cell(column_name)} could be {best_days[index]} or "
        f"{other_days[index]}. Set date_order to {best_order} or {other_orders[0]}, whichever comes first."
    )


def _compute_density(days: np.ndarray) -> float:
    """Return the fraction of a regular grid that `days` would fill."""
    gaps = np.diff(np.unique(days[~np.isnat(days)])).astype(np.int64)
    return float(np.quantile(gaps, 0.25, method="lower") / gaps.mean()) if len(gaps) else 1.0


def _split_fields(cell: str) -> dict[str, Fields]:
    """Return the year, the month and the day under each order that the spelling allows."""
    tokens = split_tokens(cell)
    digits = [token for token in tokens if token.isdecimal() and len(token) < 9]
    numbers = [int(token) for token in digits]
    lengths = [len(token) for token in digits]
    words = [token for token in tokens if not token.isdecimal()]
    if len(words) > 3 or len(digits) + len(words) < len(tokens):
        return {}
    # The last one counts, because "mar." is also a Tuesday.
    if month := next((MONTH_NUMBERS[word] for word in reversed(words) if word in MONTH_NUMBERS), 0):
        starts_with_month = tokens[0] in MONTH_NUMBERS
        if len(numbers) == 2 and max(lengths) <= 2:
            day_first = numbers[1], month, numbers[0]
            year_first = numbers[0], month, numbers[1]
            return {"day": day_first, "month": day_first, "year": day_first if starts_with_month else year_first}
        if len(numbers) == 2 and 4 in lengths:
            return _repeat_for_orders(max(numbers), month, min(numbers))
        has_short_year = lengths == [2] and starts_with_month and not re.fullmatch(r"\w+\.? \d\d", cell)
        return _repeat_for_orders(numbers[0], month, 1) if lengths == [4] or has_short_year else {}
    if lengths == [8] and not words:
        return _repeat_for_orders(numbers[0] // 10_000, numbers[0] // 100 % 100, numbers[0] % 100)
    if words == ["w"] and lengths[:1] == [4] and len(numbers) in (2, 3):
        return _split_iso_week(*numbers)
    if len(numbers) == 2 and 4 in lengths:
        period_months = _PERIOD_MONTHS.get("".join(words), 1)
        return _repeat_for_orders(max(numbers), period_months * (min(numbers) - 1) + 1, 1)
    if len(numbers) != 3:
        return {}
    if lengths[0] == 4:
        return _repeat_for_orders(*numbers)
    orders = ["day", "month"] if lengths[2] == 4 else list(FIELD_INDICES)[: 1 + lengths[0]] if lengths[2] == 2 else []
    return {order: (numbers[y], numbers[m], numbers[d]) for order in orders for y, m, d in [FIELD_INDICES[order]]}


def _repeat_for_orders(year: int, month: int, day: int) -> dict[str, Fields]:
    return dict.fromkeys(FIELD_INDICES, (year, month, day))


def _split_iso_week(year: int, week: int, weekday: int = 1) -> dict[str, Fields]:
    try:
        return _repeat_for_orders(*datetime.date.fromisocalendar(year, week, weekday).timetuple()[:3])
    except ValueError:
        return {}


def _convert_fields(fields: list[Fields]) -> np.ndarray:
    year, month, day = np.array(fields, np.int64).reshape(-1, 3).T
    if (is_short := (year < 100) & (month > 0)).any():
        # Two-digit years form one unbroken range, which ends as late as is plausible.
        short_years = np.unique(year[is_short])
        first_year = short_years[np.diff(short_years, prepend=short_years[-1] - 100).argmax()]
        full_years = 2000 + first_year + (year[is_short] - first_year) % 100
        year[is_short] = full_years - 100 * -((_MAX_TWO_DIGIT_YEAR - full_years.max()) // 100)
    return combine_fields(year, month, day)
