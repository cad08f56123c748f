"""python -m research.train +experiment=NAME [overrides]"""

from research.config.training_command import run_training_command
from research.core.errors import reported_briefly
from research.sweeps.sweep import run_sweep
from research.training.request import Request

__all__: list[str] = []

if __name__ == "__main__":
    with reported_briefly():
        run_training_command(Request, run_sweep)
