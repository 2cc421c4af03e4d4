"""The methods that move a state on, which `Env` and `Suite` share."""

import chex

from libero_mjx.forks import refuse_forked_child
from libero_mjx.memory import collect_after
from libero_mjx.render.viewable import Viewable
from libero_mjx.state import State
from libero_mjx.tasks import Tasks


class Steppable(Viewable):
    def __init__(self, tasks: Tasks) -> None:
        super().__init__(tasks.cameras)
        collect_after(self)
        self._tasks = tasks
        self.engine: str = tasks.engine
        self.protocol: str = tasks.protocol.name

    def step(self, state: State, action: chex.Array, *, absolute: bool = False) -> State:
        """Applies an action for 0.05 s. It never resets: after `terminated` the simulation goes on.

        Args:
            action: Seven values in [-1, 1]: a move (1 is 0.05 m), a turn as a rotation vector
                (1 is 0.5 rad), and the gripper (above 0 closes, below 0 opens).
            absolute: As upstream's `use_delta=False`: the first six are the grip site's position
                in the world and its orientation as a rotation vector, not scaled or clipped.
        """
        return self._tasks.step(state, action, absolute)

    def settle(self, state: State) -> State:
        """Takes the protocol's settling steps, which do not count in `steps`."""
        return self._tasks.settle(state)

    def vary(
        self,
        state: State,
        *,
        mass: chex.Numeric | None = None,
        friction: chex.Numeric | None = None,
    ) -> State:
        """The same state with other physics, which it keeps from step to step.

        A factor that is given replaces the state's. One that is left out stays as it is.

        Args:
            mass: A factor on the file's mass and inertia of every object, or one for each.
            friction: A factor on the friction of every contact.
        """
        return self._tasks.vary(state, mass, friction)


def step_if(env: Steppable, is_due: chex.Array, state: State, action: chex.Array) -> State:
    """`step`, or else the state as it is, at almost no cost."""
    return env._tasks.step(state, action, is_due=is_due)


def tasks_of(env: Steppable) -> Tasks:
    """For the parts of this package that build on an env."""
    refuse_forked_child()
    return env._tasks
