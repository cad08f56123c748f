"""How Hydra reads the user's config folder. It has a scheme of its own, which spares other Hydra programs."""

import re
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from research.config.hydra_private import FileConfigSource

_HEADER = re.compile(r"^[ \t]*#[ \t]*@package[ \t]+(\S+)", re.MULTILINE)


class UserFolder(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "research"

    def load_config(self, config_path: str) -> ConfigResult:
        result = super().load_config(config_path)
        # Hydra itself misses a `# @package` header behind a byte-order mark, another comment or `---`.
        file = Path(self.path, f"{config_path.removesuffix('.yaml')}.yaml")
        if header := _HEADER.search(file.read_text("utf-8-sig")):
            result.header["package"] = header[1]
        values = OmegaConf.to_container(result.config)
        if isinstance(values, dict):
            section = (
                values
                if config_path.startswith("policy/") and "policy" not in values
                else values.get("policy")
            )
            if isinstance(section, dict) and "net_arch" in section:
                section["net_arch"] = as_mergeable(section["net_arch"])
                result.config = OmegaConf.create(values)
        return result


def as_mergeable(net_arch: Any) -> Any:
    """A dict cannot replace a list when configs are merged, but a list that holds it can."""
    return [net_arch] if isinstance(net_arch, dict) else net_arch


def search_path_of(folder: Path) -> str:
    Plugins.instance().register(UserFolder)
    return f"{UserFolder.scheme()}://{folder}"
