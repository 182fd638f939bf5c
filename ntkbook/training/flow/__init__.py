"""The gradient flow (5), solved exactly. Nothing here needs more than NumPy.

Between two events the flow is linear, also while neurons slide along kinks. `state` gives the
closed forms, `segments` chains them, `guards` finds each next event, `neurons` decides what follows
it, on the geometry of `faces`, and `minimum` tests the end.
"""

from .limit import Event, FlowLimit, Moment, flow_limit
from .sampled import gradient_flow

__all__ = ["Event", "FlowLimit", "Moment", "flow_limit", "gradient_flow"]
