"""`hpcprof include`"""

import argparse

from hpcprof import get_include

HELP = "print the folder of hpcprof.h and hpcprof.f90"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'For example: cc -I"$(hpcprof include)" app.c'


def run(args: argparse.Namespace) -> int:
    print(get_include())
    return 0
