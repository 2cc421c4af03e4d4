"""Why an env has stopped. Importing this loads no JAX."""

import enum
from typing import SupportsInt


class Fault(enum.IntEnum):
    """Says why an env has stopped. These are the values of `State.fault_cause`."""

    NONE = 0
    NOT_FINITE = 1  # NaN, infinity or a quaternion of zeros was given, or the simulation blew up
    NO_ROOM_FOR_CONTACTS = 2
    BAD_ID = 3  # a traced `init_id` or `task_id` does not exist
    BAD_FACTOR = 4  # given to `vary`, under a trace
    NO_PLACEMENT = 5  # `sample_start` found no place for an object, under a trace
    UNKNOWN = 6  # the caller set `fault`, or the state was stored without a cause


EXPLANATIONS = {
    Fault.NOT_FINITE: "a value was NaN or infinite, or the simulation blew up",
    Fault.NO_ROOM_FOR_CONTACTS: "there was no room for more contacts: raise max_contacts",
    Fault.BAD_ID: "its init id or task id does not exist",
    Fault.BAD_FACTOR: "`vary` was given a factor that is not finite, or too small",
    Fault.NO_PLACEMENT: "an object found no place in its region",
}


def explain(cause: SupportsInt) -> str:
    """As a clause, to follow "because"."""
    return EXPLANATIONS.get(Fault(int(cause)), "of an unknown cause")
