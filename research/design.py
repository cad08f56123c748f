"""python -m research.design run=RUN_DIR|problem=GAME.yaml [open=false] [collection=DIR] [tileset=FILE]"""

import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from research.compute.kernels import compiling_announced
from research.config.commands import read_play_command
from research.config.schemas.commands import DesignOptions
from research.core.errors import UserError, reported_briefly, require_extra
from research.designing.collection import Collection
from research.designing.generators import generator_of
from research.designing.studio import Studio
from research.designing.workshop import opened_workshop
from research.generation.files import scenes_of
from research.playing.saved_policy import open_policy
from research.system.files import user_path

__all__: list[str] = []


def main() -> None:
    command, changes = read_play_command("design", "Opens a page on which you design levels.", DesignOptions)
    if (command.run is None) == (command.problem is None):
        raise UserError("Give either a game file as problem=FILE.yaml, or a generator as run=RUN_DIR.")
    if command.problem and (keys := [key for key in changes if key != "import_paths"]):
        raise UserError(f"{keys[0]} changes a run's config. With problem=, edit the game file instead.")
    for module in ("flask", "waitress"):
        require_extra(module, "design", "research.design")
    from research.designing.api import Session, routes_of
    from research.designing.server import serving

    with ExitStack() as cleanup:
        cleanup.enter_context(compiling_announced())
        if command.problem:
            workshop, collection = cleanup.enter_context(opened_workshop(command))
            session = Session(collection, workshop)
        else:
            # The page follows all of its episodes at once, which only a batch plays.
            policy = open_policy(command, {"vec": "batched", **changes})
            studio = Studio(generator_of(policy), policy.source.home.name, command.tileset)
            folder = user_path(command.collection or policy.source.home / "collection")
            collection = cleanup.enter_context(Collection.opened(folder, studio.rules.tiles))
            session = Session(collection, studio)
        scenes = scenes_of(session.studio.rules, command.scenes)
        server = cleanup.enter_context(serving(routes_of(session, scenes), command.port))
        session.studio.warm_up()
        print(f"The page:   {server.address}\nCollection: {collection.folder}\nCtrl-C ends it.", flush=True)
        if command.open:
            cleanup.enter_context(_shown_in_browser(server.address))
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
