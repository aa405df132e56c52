"""`python search/launch.py …` is `cptree launch …`, with or without an installed package."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Python puts this folder first on the path, where its modules would hide top-level ones.
    here = Path(__file__).resolve().parent
    sys.path[:] = [
        str(here.parent),
        *(entry for entry in sys.path if Path(entry).resolve() != here),
    ]

    from search.cli import main

    main(["launch", *sys.argv[1:]])
