"""Command line: `python -m reference_r install` and `python -m reference_r rscript ARGS`."""

import argparse
import subprocess
import sys

from reference_r import environment


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m reference_r", description="The pinned R that pyrobcens is checked against."
    )
    parser.add_argument("command", choices=["install", "rscript"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to Rscript")
    options = parser.parse_args()
    if options.command == "rscript":
        if not environment.is_installed():
            sys.exit(f"The pinned R is not installed. Run `{environment.INSTALL_COMMAND}` first.")
        rscript = environment.prefix() / "bin" / "Rscript"
        command = [str(rscript), "--vanilla", *options.arguments]
        return subprocess.call(command, env=environment.pinned_variables())
    if options.arguments:
        parser.error("install takes no arguments")
    try:
        print(f"R is ready in {environment.install()}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the command again to finish; finished downloads are kept.")
    except Exception as error:  # rattler's errors share no base class
        sys.exit(f"R could not be installed: {error}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
