"""The command line that all stand-ins share, and their ways to fail."""

import argparse
import os
import sys
import time
from pathlib import Path


def parser_with_faults():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--fault")
    parser.add_argument("--fault-at", type=int, default=0, help="the step; 0 is before connecting")
    parser.add_argument("--say", action="append", default=[], help="a line to print at the start")
    parser.add_argument("--once", type=Path, help="a file whose presence means that the fault has happened")
    print("arguments:", *sys.argv[1:], flush=True)
    return parser


def fault_at(options, step):
    """Crashes or hangs if that is due. Returns any other fault that is."""
    if options.say and not step:
        print(*options.say, sep="\n", flush=True)
    if not options.fault or step != options.fault_at or (options.once and options.once.exists()):
        return None
    if options.once:
        options.once.touch()
    print(f"ERROR: {options.fault} on step {step}", flush=True)
    if options.fault == "crash":
        os._exit(3)
    if options.fault == "hang":
        time.sleep(600)
    return options.fault
