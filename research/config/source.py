"""How Hydra reads the user's config folder. It has a scheme of its own, which spares other Hydra programs."""

import re
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from research.config.config_file import read_config_file
from research.config.defaults_list import check_inclusions, defaults_of
from research.config.hydra_private import FileConfigSource

BUDGETS = ("steps", "minutes")


class UserFolder(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "research"

    def load_config(self, config_path: str) -> ConfigResult:
        name = config_path.removesuffix(".yaml")
        path = Path(self.path, f"{name}.yaml")
        file = read_config_file(path)
        check_inclusions(Path(self.path), name)
        values = deepcopy(file.values) | {"defaults": defaults_of(path)}
        section = values if name.startswith("policy/") and "policy" not in values else values.get("policy")
        if isinstance(section, dict) and "net_arch" in section:
            section["net_arch"] = as_mergeable(section["net_arch"])
        # Without a header, Hydra puts a file under the name of its folder.
        package = (file.package or name.rpartition("/")[0]).removeprefix("_global_").strip(".")
        place = tuple(filter(None, re.split("[./]", package)))
        return ConfigResult(
            provider=self.provider,
            path=self.full_path(),
            config=OmegaConf.create(as_replacing(place, values)),
            header={"package": file.package},
        )


def as_mergeable(net_arch: Any) -> Any:
    """A dict cannot replace a list when configs are merged, but a list that holds it can."""
    return [net_arch] if isinstance(net_arch, dict) else net_arch


def as_replacing(place: tuple[Any, ...], value: Any) -> Any:
    """Spells out what the user gives at `place`, so that merging it replaces what it is meant to."""
    if len(place) == 3 and place[0] == "kinds" and isinstance(value, str):
        # As a section it survives the options that are merged into it later.
        return {"name": value, "_target_": None}
    if not isinstance(value, dict) or len(place) > 2:
        return value
    if place == ("train",):
        return dict.fromkeys(replaced_budgets(value)) | value
    return {name: as_replacing((*place, name), item) for name, item in value.items()}


def replaced_budgets(given: Mapping[Any, Any]) -> list[str]:
    """The inherited budget that goes, when the user has `given` these options of `train`."""
    is_budget_given = any(given.get(unit) is not None for unit in BUDGETS)
    return [unit for unit in BUDGETS if is_budget_given and unit not in given]


def search_path_of(folder: Path) -> str:
    Plugins.instance().register(UserFolder)
    return f"{UserFolder.scheme()}://{folder}"
