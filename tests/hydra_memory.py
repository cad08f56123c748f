"""Lets Hydra remember what it has parsed, read and merged.

The tests compose some thousand configs, at a tenth of a second each, and mostly from the same files. Only the
folders that no test changes are remembered. The tests of configs and of sweeps run without any of this.
"""

import pickle
from copy import deepcopy
from functools import cache
from pathlib import Path

import omegaconf
from hydra._internal import defaults_list
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser

from research.config.folders import BUILT_IN
from tests.harness import USER_CONF

_parser = OverridesParser.create()
_parse_override = cache(_parser.parse_rule)
_parse_interpolation = cache(omegaconf.grammar_parser.parse)
_read = ConfigRepository.load_config
_merge = ConfigLoaderImpl._compose_config_from_defaults_list
_map_choices = defaults_list._create_interpolation_map
_pickles = {}
_maps = {}


def install(monkeypatch):
    monkeypatch.setattr(OverridesParser, "create", lambda *_, **__: _parser)
    monkeypatch.setattr(defaults_list, "_create_interpolation_map", _map_choices_once)
    monkeypatch.setattr(OverridesParser, "parse_rule", lambda _, *given: deepcopy(_parse_override(*given)))
    monkeypatch.setattr(omegaconf.base, "parse", _parse_interpolation)
    monkeypatch.setattr(ConfigRepository, "load_config", _read_once)
    monkeypatch.setattr(ConfigLoaderImpl, "_compose_config_from_defaults_list", _merge_once)
    # Hydra copies its whole store twice for each config, and then reads only copies of the entries.
    monkeypatch.setattr(ConfigStore, "__deepcopy__", lambda store, _: store, raising=False)


def _map_choices_once(overrides, defaults, self_added):
    key = repr((overrides.known_choices, defaults, self_added))
    if key not in _maps:
        _maps[key] = _map_choices(overrides, defaults, self_added)
    return _maps[key]


def _read_once(repository, config_path):
    return _remembered(repository, config_path, lambda: _read(repository, config_path))


def _merge_once(loader, defaults, repo):
    files = tuple((default.config_path, default.package, default.primary) for default in defaults)
    return _remembered(repo, files, lambda: _merge(loader, defaults, repo))


def _remembered(repository, key, make):
    folders = tuple(
        source.path for source in repository.get_sources() if source.provider not in ("hydra", "schema")
    )
    if not set(map(Path, folders)) <= {BUILT_IN, USER_CONF}:
        return make()
    if (folders, key) not in _pickles:
        _pickles[folders, key] = pickle.dumps(make())
    return pickle.loads(_pickles[folders, key])
