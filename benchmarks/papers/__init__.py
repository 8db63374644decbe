"""The three studies, beside their papers' figures."""
