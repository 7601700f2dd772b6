"""`python -m cancel_lint`."""

from cancel_lint.cli.main import run

if __name__ == "__main__":
    run()
