"""`python -m sardonyx` is the command line."""

from sardonyx._cli import main

if __name__ == "__main__":
    main()
