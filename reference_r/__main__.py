"""Command line: `python -m reference_r install` and `python -m reference_r rscript ARGS`."""

import argparse
import subprocess
import sys

from reference_r import environment

_SUITE = "--suite"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m reference_r", description="The pinned R that pyrobcens is checked against."
    )
    parser.add_argument("command", choices=["install", "rscript"])
    parser.add_argument(
        "arguments",
        nargs=argparse.REMAINDER,
        help=f"{_SUITE} for the conformance suite's packages too, and any arguments for Rscript",
    )
    options = parser.parse_args()
    suite = _SUITE in options.arguments
    arguments = [argument for argument in options.arguments if argument != _SUITE]
    if options.command == "rscript":
        if not environment.is_installed(suite):
            command = environment.install_command(suite)
            sys.exit(f"The pinned R is not installed. Run `{command}` first.")
        rscript = [str(environment.prefix(suite) / "bin" / "Rscript"), "--vanilla", *arguments]
        return subprocess.call(rscript, env=environment.pinned_variables(suite))
    if arguments:
        parser.error(f"install takes no argument but {_SUITE}")
    try:
        environment.install()
        print(f"R is ready in {environment.install(suite)}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the command again to finish; finished downloads are kept.")
    except Exception as error:  # rattler's errors share no base class
        sys.exit(f"R could not be installed: {error}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
