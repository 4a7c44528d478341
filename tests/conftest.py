from importlib.util import find_spec

# These need the `neural` extra.
collect_ignore = [] if find_spec("torch") else ["neural", "posture/training"]
