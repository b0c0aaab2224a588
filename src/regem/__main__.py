"""``python -m regem``."""

from regem.cli import main

if __name__ == "__main__":
    main(prog_name="regem")
