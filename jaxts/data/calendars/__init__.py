"""Calendars, which map step indices to times and back, and the features and holidays that follow from them."""
