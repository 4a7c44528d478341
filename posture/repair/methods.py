"""The names of the repair methods, apart from their code so that `--help` is quick."""

METHODS = ("auto", "ling", "flow")
