"""A Unity game as a PettingZoo environment. docs/unity.md describes it."""

from research.core.errors import require_extra

require_extra("pettingzoo", "unity", "research.unity")

from research.unity.views import UnityAECEnv, UnityParallelEnv  # noqa: E402

__all__ = ["UnityAECEnv", "UnityParallelEnv"]
