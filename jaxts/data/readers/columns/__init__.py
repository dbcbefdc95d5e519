"""The third stage of reading: from cells to numbers and dates."""
