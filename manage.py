#!/usr/bin/env python3
"""The same as the `newsjury` command."""

from newsjury.cli import main

if __name__ == "__main__":
    main()
