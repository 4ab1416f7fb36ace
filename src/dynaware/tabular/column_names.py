"""The usual headers of the columns in tables of transitions, logs and policies."""

STATE = (
    "s",
    "idstatefrom",
    "state from",
    "from state",
    "from",
    "source",
    "src",
    "current state",
    "state id",
    "obs",
    "observation",
)
ACTION = ("a", "idaction", "act", "action id", "choice", "decision")
NEXT_STATE = (
    "s'",
    "sp",
    "s2",
    "s next",
    "next s",
    "ns",
    "idstateto",
    "state to",
    "to state",
    "to",
    "next",
    "state next",
    "new state",
    "state'",
    "successor",
    "target",
    "destination",
    "dst",
    "next obs",
    "next observation",
)
PROBABILITY = ("p", "pr", "prob", "proba", "transition probability", "chance")
REWARD = ("r", "rew", "rewards", "payoff", "cost", "costs")
TERMINATED = ("terminal", "done", "is terminal", "is done", "terminates")
