"""Branch predictors."""
