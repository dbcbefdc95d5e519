"""The fifth stage of reading: from the rows' times to a `Calendar`, and each row's time on it."""
