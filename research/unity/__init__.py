"""A Unity game as a PettingZoo environment. docs/unity.md describes it."""

from research.errors import require_extra

require_extra("pettingzoo", "unity", "research.unity")

from research.unity.parallel import UnityParallelEnv  # noqa: E402
from research.unity.turns import UnityAECEnv  # noqa: E402

__all__ = ["UnityAECEnv", "UnityParallelEnv"]
