"""Where the command starts."""

from . import startup


def main() -> None:
    startup.load(f"{__package__}.cli.main").main()


if __name__ == "__main__":
    main()
