"""python -m research.design run=RUN_DIR [open=false] [collection=DIR] [tileset=FILE]"""

import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from research.config.commands import read_play_command
from research.config.schemas.commands import DesignOptions
from research.core.errors import reported_briefly, require_extra
from research.designing.collection import Collection
from research.designing.studio import Studio
from research.playing.saved_policy import open_policy
from research.system.files import user_path

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command("design", "Opens a page on which you design levels.", DesignOptions)
    for module in ("flask", "waitress"):
        require_extra(module, "design", "research.design")
    from research.designing.server import serving

    # The page follows all of its episodes at once, which only a batch plays.
    policy = open_policy(command, {"vec": "batched", **changes})
    studio = Studio(policy, command.tileset)
    folder = user_path(command.collection or policy.source.home / "collection")
    with (
        Collection.opened(folder, studio.rules.tiles) as collection,
        serving(studio, collection, command.port) as server,
    ):
        studio.warm_up()
        print(f"The page:   {server.address}\nCollection: {folder}\nCtrl-C ends it.", flush=True)
        with _shown_in_browser(server.address) if command.open else nullcontext():
            server.run()


@contextmanager
def _shown_in_browser(address: str) -> Iterator[None]:
    """Opens a file that leads on to the address, since every user can read a process's arguments."""
    with TemporaryDirectory(prefix="level-designer-") as private_folder:
        path = Path(private_folder, "open.html")
        path.touch(mode=0o600)
        path.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">', "utf-8")
        # A browser in the terminal would not return.
        Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
        yield


if __name__ == "__main__":
    with reported_briefly():
        main()
