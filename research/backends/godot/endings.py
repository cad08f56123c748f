"""Warns of timeouts that count as terminations, since they came without their last observation."""

from research.backends.backend import EnvironmentSpec
from research.errors import warn_once

_ADVICE = "put truncated and terminal_obs into get_info() (docs/godot.md)."


class Endings:
    """What all instances of a game have said at the ends of their episodes."""

    def __init__(self, spec: EnvironmentSpec) -> None:
        self._spec = spec
        self._has_ended = self._tells_timeouts = False

    def note(self, *, timed_out: bool | None, has_last: bool) -> None:
        """`timed_out` is None where the game does not say."""
        self._has_ended = True
        self._tells_timeouts |= has_last or timed_out is not None
        if timed_out and not has_last:
            self._report(
                "The game reports a timeout without its last observation, so it counts as a termination. "
                f"To learn rightly from it, {_ADVICE}"
            )

    def conclude(self) -> None:
        """A game may speak only of its timeouts, and the first may come late. So silence counts only now."""
        if self._has_ended and not self._tells_timeouts:
            self._report(
                "The game ended its episodes without sending their last observation, so each end counted "
                f"as a termination. If some were timeouts, {_ADVICE}"
            )

    def _report(self, finding: str) -> None:
        if self._spec.inspector is not None:
            self._spec.inspector.note("final", finding)
        elif not self._spec.for_evaluation:
            warn_once(finding)
