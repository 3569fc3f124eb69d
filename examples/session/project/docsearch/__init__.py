"""Search the docstrings of the standard library, forgiving typing mistakes."""
