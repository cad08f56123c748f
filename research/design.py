"""python -m research.design run=RUN_DIR [open=false] [collection=DIR] [tileset=FILE]"""

import webbrowser
from threading import Thread

from research.config.commands import read_play_command
from research.config.schemas.commands import DesignOptions
from research.designing.collection import Collection
from research.designing.studio import Studio
from research.errors import reported_briefly, require_extra
from research.evaluation.saved_policy import open_policy
from research.paths import user_path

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
        if command.open:  # A browser in the terminal would not return.
            Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        server.run()


if __name__ == "__main__":
    with reported_briefly():
        main()
