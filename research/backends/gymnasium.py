"""Any environment registered with Gymnasium."""

from dataclasses import dataclass
from typing import Annotated, Any

import gymnasium

from research.backends.shared.backend import ENV_WRAPPERS, SingleBackend
from research.core.errors import UserError, suggest
from research.core.options import OneOrMore, option

# The modules behind well-known namespaces.
_REGISTERING = {"ALE": "ale_py"}


@dataclass(frozen=True)
class Options(SingleBackend):
    id: str = option("The registered id; MODULE:ID imports the module that registers it first")
    kwargs: dict[str, Any] = option("Arguments for gymnasium.make")
    wrappers: Annotated[list[Any], OneOrMore] = option(ENV_WRAPPERS)

    def make_single(self) -> gymnasium.Env:
        try:
            env = gymnasium.make(self.id, **self.kwargs)
            if env.render_mode is None and "rgb_array" in env.metadata.get("render_modes", ()):
                env.close()
                env = gymnasium.make(self.id, **{**self.kwargs, "render_mode": "rgb_array"})
        except gymnasium.error.NameNotFound:
            nearest = suggest(self.id.rpartition(":")[2], gymnasium.registry)
            hint = nearest if nearest.startswith("Did") else "Write MODULE:ID if a package registers it."
            raise UserError(f"env.id: there is no {self.id!r}. {hint}") from None
        except gymnasium.error.NamespaceNotFound:
            raise UserError(f"env.id: there is no {self.id!r}. {_namespace_hint(self.id)}") from None
        except (gymnasium.error.Error, ImportError) as error:
            raise UserError(f"env.id={self.id} cannot be made: {error}") from error
        except TypeError as error:
            if not self.kwargs:
                raise
            raise UserError(f"env.kwargs do not suit {self.id}: {error}") from error
        return env


def _namespace_hint(env_id: str) -> str:
    module, _, name = env_id.rpartition(":")
    namespace = name.partition("/")[0]
    if module:
        return (
            f"{module} registers nothing in the namespace {namespace}. In MODULE:ID, name the one that does."
        )
    example = f"{_REGISTERING.get(namespace, 'MODULE')}:{name}"
    return f"No imported package has the namespace {namespace}. Write MODULE:ID, as in env.id={example}."
