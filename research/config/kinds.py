"""The section `kinds`: values of `algo` and `policy` that one kind of agent has for itself."""

from collections.abc import Mapping
from typing import Any

from research.config.folders import built_in_names, built_in_values
from research.core.errors import UserError, choose, suggest

OWN_GROUPS = ("algo", "policy")
MAX_KINDS = 64


def checked_kinds(section: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    """`kinds.KIND.algo=sac` is short for `kinds.KIND.algo.name=sac`."""
    if len(section) > MAX_KINDS:
        raise UserError(f"kinds has more than {MAX_KINDS} entries. Give it one for each kind of agent.")
    kinds: dict[str, dict[str, Any]] = {}
    for kind, groups in section.items():
        if not isinstance(groups, Mapping):
            raise UserError(f"kinds.{kind} is a section. Set its options, as in kinds.{kind}.algo.KEY=VALUE.")
        own = kinds[str(kind)] = {}
        for group, values in groups.items():
            where = f"kinds.{kind}.{group}"
            if group not in OWN_GROUPS:
                raise UserError(f"{where} cannot differ by kind. {suggest(group, OWN_GROUPS)}")
            own[group] = dict(values) if isinstance(values, Mapping) else {"name": values}
            if own[group].get("_target_", "") is None:  # A built-in was chosen in the place of a class.
                del own[group]["_target_"]
            if "name" in own[group] and "_target_" not in own[group]:
                own[group]["name"] = choose(where, str(own[group]["name"]), built_in_names(group))
    return kinds


def laid_over(values: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A config's `values`, with those that a kind has for its `own`."""
    return {
        **values,
        **{group: _kept(group, values.get(group, {}), own[group]) | own[group] for group in own},
    }


def _kept(group: str, shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Another built-in keeps the shared options that were set, as far as it has them. A class keeps none."""
    if all(own[key] == shared.get(key) for key in own.keys() & {"name", "_target_"}):
        return dict(shared)
    if "_target_" in own or "_target_" in shared or shared.get("name") not in built_in_names(group):
        return {}
    old, new = built_in_values(group, shared["name"]), built_in_values(group, own["name"])
    return {key: value for key, value in shared.items() if key in new and value != old.get(key)}
