"""What the commands do, with no printing.

`settings`, `store`, `plan`, `discover` and `batch` load no NumPy, so a run with nothing to do is quick.
"""
