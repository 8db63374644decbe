"""The `archsim` command. The only package that may import every other."""
