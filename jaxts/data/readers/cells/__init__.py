"""The second stage of reading: from text, a workbook or a data frame to a table of named columns."""
