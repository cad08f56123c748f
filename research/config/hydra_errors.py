"""Says in one line what Hydra and OmegaConf object to."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from research.config.folders import Folders
from research.core.errors import UserError, suggest

MAX_LENGTH = 400
BUILD_ON_CONFIG = "A file for --config-name begins with `defaults: [config, _self_]`."


def missing_header(file: object, package: str) -> UserError:
    return UserError(f"{file} lacks its header. Make `# @package {package}` its first line.")


@contextmanager
def config_errors_explained() -> Iterator[None]:
    """For a call that hands the user's config to Hydra or OmegaConf. An error in our own code passes."""
    try:
        yield
    except OmegaConfBaseException as error:
        key = error.full_key or "config"
        if "RecursionError" in str(error) or "Recursive interpolation" in str(error):
            raise UserError(f"{key} refers to itself, directly or through other values.") from None
        raise UserError(f"{key}: {_brief(error, lines=1)}") from None
    except (HydraException, yaml.YAMLError) as error:
        parts = [_brief(error, lines=2).rstrip(".:")] if str(error) else []
        if error.__cause__:
            parts.append(_brief(error.__cause__, lines=1))
        raise UserError(": ".join(parts) or "Hydra cannot compose this config.") from None
    except RecursionError:
        raise UserError("The config has values or files that refer to each other without end.") from None
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
        # Hydra refuses some input with these, and has no class of its own for that.
        if not _was_raised_by_hydra(error):
            raise
        raise UserError(
            f"Hydra refuses this config: {type(error).__name__}: {_brief(error, lines=1)}"
        ) from None


@contextmanager
def composition_errors_explained(folders: Folders) -> Iterator[None]:
    """The same, with the fix for the usual mistakes in files."""
    with config_errors_explained():
        try:
            yield
        except MissingConfigException as error:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            source = str(error).partition(":")[0]
            # Hydra knows its plugins' choices too.
            choices = dict.fromkeys([*folders.choices(group), *(error.options or ())])
            raise UserError(
                f"{source}: there is no {error.missing_cfg_file}. {suggest(name, choices)}"
            ) from None
        except HydraException as error:
            message = _brief(error, lines=2)
            if headless := re.match(r"In '(.+)': Could not override '\w+@experiment", message):
                raise missing_header(f"{headless[1]}.yaml", "_global_") from None
            if "merge DictConfig with ListConfig" in message:
                raise UserError(
                    f"{message.partition(':')[0]}: a section is set to a list. "
                    "Choose wrappers under defaults, as in `- override /wrappers: [crop, one_hot]`."
                ) from None
            if folders.has_own_primary and "No match in the defaults list" in message:
                raise UserError(f"{_brief(error, lines=1)} {BUILD_ON_CONFIG}") from None
            raise


def _was_raised_by_hydra(error: Exception) -> bool:
    """Or by the standard library on its behalf."""
    packages = [frame.f_globals["__name__"].partition(".")[0] for frame, _ in walk_tb(error.__traceback__)]
    return [name for name in packages if name not in sys.stdlib_module_names][-1] in ("hydra", "omegaconf")


def _brief(error: BaseException, lines: int) -> str:
    text = " ".join(line.strip() for line in str(error).strip().splitlines()[:lines]) or type(error).__name__
    return text if len(text) <= MAX_LENGTH else f"{text[:MAX_LENGTH]}…"
