"""A user's own recipe as a case. `preparation` resolves it and stores a `RecipeSpec`, from which `case` builds both."""
