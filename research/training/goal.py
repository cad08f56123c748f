"""`train.until`, and which of training's episodes count for it and for the best checkpoint."""

from collections.abc import Iterable, Mapping

from gymnasium.vector import VectorEnv

from research.contract import Wrapper, wrappers_of
from research.errors import UserError, suggest
from research.rows import Info

# Fewer episodes of the last lesson would rank a policy by luck.
FEWEST_RANKED = 10


def ranked_among(latest: Iterable[Info], stack: VectorEnv) -> list[Info]:
    """Those of training's `latest` episodes that no wrapper made easier, as all lessons but the last do."""
    episodes = list(latest)
    counts = [layer.n_ranked_episodes() for layer in wrappers_of(stack) if isinstance(layer, Wrapper)]
    count = int(min([len(episodes), *counts]))
    if count == len(episodes):
        return episodes
    return episodes[-count:] if count >= FEWEST_RANKED else []


def is_reached(goal: Mapping[str, float], scores: Mapping[str, float], logged: Mapping[str, float]) -> bool:
    """`scores` are empty while there are none to go by. `logged` is what the wrappers log."""
    values = {**scores, **logged}
    for name in goal:
        if scores and name not in values:
            raise UserError(f"train.until: there is no {name!r}. {suggest(name, values)}")
    return all(name in values and values[name] >= wanted for name, wanted in goal.items())
