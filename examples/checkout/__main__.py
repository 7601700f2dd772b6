import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))  # for `python examples/checkout`
    from examples.checkout.demo import main

    main()
