"""The formats of public archives, whose files declare their own layout."""
