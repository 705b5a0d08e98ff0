"""`python -m nmfimg`."""

from nmfimg.cli import main

if __name__ == "__main__":
    main()
