"""`player=`: someone without a network, who plays in the place of a run's policy."""

from gymnasium.vector import VectorEnv

from research.backends.opponents.mapping import lineup_of
from research.backends.opponents.scripted import script_of
from research.contract import Actor, traits_of
from research.conversion import Conversion
from research.errors import UserError
from research.evaluation.assessor import assessor_for
from research.evaluation.game_view import game_view_of


def stand_in_for(name: str, stack: VectorEnv, seed: int) -> Actor:
    """`stack` has a `GameView`."""
    view, traits = game_view_of(stack), traits_of(stack)
    if baseline := assessor_for(traits).baselines().get(name):
        return view.shown_to(baseline.make_actor(view, seed))
    script = script_of(name, view.single_action_space, lineup_of(stack).scripts, traits.find(Conversion))
    if script is None:
        raise UserError(f"player={name} has a network. Name its run in run= instead.")
    return view.shown_to(script)
