"""python -m research.play run=RUN_DIR [human=true] [out=FILE]"""

from research.config.commands import read_play_command
from research.config.schemas.commands import PlayOptions
from research.core.errors import reported_briefly
from research.playing.saved_policy import open_policy
from research.playing.watching import show

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command(
        "play", "Shows a run's policy at its natural speed, films it, or lets you play it.", PlayOptions
    )
    show(open_policy(command, changes, command.kind), command)


if __name__ == "__main__":
    with reported_briefly():
        main()
