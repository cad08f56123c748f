"""How Hydra reads the user's config folder. It has a scheme of its own, which spares other Hydra programs."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from research.config.config_file import read_config_file
from research.config.defaults_list import check_inclusions, defaults_of
from research.config.hydra_private import FileConfigSource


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
        return ConfigResult(
            provider=self.provider,
            path=self.full_path(),
            config=OmegaConf.create(values),
            header={"package": file.package},
        )


def as_mergeable(net_arch: Any) -> Any:
    """A dict cannot replace a list when configs are merged, but a list that holds it can."""
    return [net_arch] if isinstance(net_arch, dict) else net_arch


def search_path_of(folder: Path) -> str:
    Plugins.instance().register(UserFolder)
    return f"{UserFolder.scheme()}://{folder}"
