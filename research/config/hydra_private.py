"""What this project needs of Hydra's private modules. pyproject.toml holds Hydra to the tested version."""

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.file_config_source import FileConfigSource

__all__ = ["Callbacks", "FileConfigSource"]
