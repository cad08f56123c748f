"""Lets a thread take its slots from their actions to their next observations, without meeting the others.

The stack's `step` then finds that work done, and only settles rewards, ends and infos for the whole batch.
"""

from gymnasium.vector import VectorEnv

from research.compute.kernels import is_ours
from research.core.contract import SlotWork, Stage, batch_of, wrappers_of
from research.core.rows import Array


def stages_of(stack: VectorEnv) -> list[Stage]:
    """The layers that can work ahead of a step, innermost first.

    There are none below a user's wrapper, which may change the actions or look at the game before it steps.
    """
    batch = batch_of(stack)
    wrappers = list(wrappers_of(stack))
    if not (isinstance(batch, Stage) and batch.can_work_ahead and all(is_ours(type(w)) for w in wrappers)):
        return []
    # Only the first wrapper that declares other observations still gets the batch's.
    readers = (w for w in wrappers if w.env.single_observation_space is batch.single_observation_space)
    return [batch, *(wrapper for wrapper in readers if isinstance(wrapper, Stage))]


def begin_step(stages: list[Stage], actions: Array) -> SlotWork:
    """Returns the work for some slots, which is due as soon as their rows of `actions` are filled."""
    works = []
    rows = actions
    for stage in stages:
        rows, work = stage.begin_step(rows)
        works.append(work)

    def work_through(slots: slice) -> None:
        for work in works:
            work(slots)

    return work_through
