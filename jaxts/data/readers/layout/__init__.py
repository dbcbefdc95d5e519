"""The fourth stage of reading: which columns give the time, the series and the values of each row."""
