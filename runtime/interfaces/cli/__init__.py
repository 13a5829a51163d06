"""The `dreamfold` command. Nothing heavy is imported until a verb runs, so help comes at once."""

from collections.abc import Sequence

from dreamfold.interfaces.cli.verbs import make_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one verb, and return its exit status."""
    parser = make_parser()
    arguments = parser.parse_args(argv)
    if arguments.verb is None:
        parser.print_help()
        return 2
    try:
        from dreamfold.interfaces.cli.running import run

        return run(arguments)
    except KeyboardInterrupt:
        return 130
