"""The last stage of reading: from rows on a calendar to exactly one row for each step."""
