"""The built-in policies, one file each, on the same contracts as a user's."""
