"""What goes to disk, under which names, and what it may replace.

Only `factor_file` loads NumPy, so that a rerun with nothing to do is quick.
"""
