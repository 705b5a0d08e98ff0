"""What the commands do, with no printing.

`settings`, `store`, `plan`, `discover` and `batch` load no NumPy, so that a rerun is quick.
"""
