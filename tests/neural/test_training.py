import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from neural import training
from neural.checkpoint import FORMAT, Checkpoint
from neural.errors import ModelError
from neural.training import Budget, Losses, Task, train

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Goal:
    value: float = 3.0


class Seeking(Task):
    """One number that moves towards a noisy goal, with plain gradient descent."""

    kind, data = "insertion", "none"

    def __init__(self, goal=3.0, spoil=None):
        super().__init__()
        self.settings, self.spoil = Goal(goal), spoil
        self.point = torch.nn.ParameterList([torch.zeros(())])

    def optimiser(self, name, parameters):
        return torch.optim.SGD(parameters, 0.25)

    def losses(self, spent, random):
        loss = (self.point[0] - self.settings.value - random.random()) ** 2
        if self.spoil and spent >= 0.5:
            loss = self.spoil(loss)
        return Losses({"point": loss}, {"error": loss})

    def review(self, random):
        return {}, np.zeros((1, 1, 3), np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def test_two_processes_average_their_gradients(path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run(
        [*launch, "--local-addr=127.0.0.1", __file__, path],
        check=True,
        timeout=300,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    point = 0.0
    for step in (1, 2, 3):
        noise = np.mean([np.random.default_rng((0, step, rank)).random(2)[1] for rank in (0, 1)])
        point += 0.5 * (3 + noise - point)
    assert Checkpoint.load(path, "insertion").weights["point.0"].item() == pytest.approx(point)
    assert os.listdir(path.parent) == ["model.pt"]


def test_the_first_limit_ends_the_run_and_a_larger_one_extends_it(path):
    assert train(Seeking, path, Budget(steps=4, minutes=60), device=CPU).step == 4
    assert train(Seeking, path, Budget(steps=4), device=CPU).step == 4
    assert train(Seeking, path, Budget(steps=6), device=CPU).curves[0]["step"] == 4
    assert train(Seeking, path, Budget(steps=9, minutes=1e-12), device=CPU, resume=False).step == 1


def test_training_leaves_the_callers_random_state_alone(path):
    before = torch.get_rng_state()
    train(Seeking, path, Budget(steps=2), device=CPU)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("limits", [{}, {"steps": 0}, {"minutes": np.nan}, {"minutes": np.inf}])
def test_a_budget_must_end(limits):
    with pytest.raises(ModelError, match="positive number"):
        Budget(**limits)


def test_nan_stops_the_run_and_spares_the_model(path, monkeypatch):
    monkeypatch.setattr(training, "REPORT_SECONDS", (0, 0))
    with pytest.raises(ModelError, match="NaN at step 4, and .* holds step 3"):
        train(lambda: Seeking(spoil=lambda loss: loss * np.nan), path, Budget(6), device=CPU)
    assert Checkpoint.load(path, "insertion").weights["point.0"].isfinite()


def test_another_runs_model_is_not_touched(path):
    train(Seeking, path, Budget(steps=1), device=CPU)
    before = path.read_bytes()
    with pytest.raises(ModelError, match="differs in value, seed"):
        train(lambda: Seeking(4.0), path, Budget(steps=2), device=CPU, seed=1)
    assert path.read_bytes() == before


def test_a_failed_save_keeps_the_earlier_file(path, monkeypatch):
    state = train(Seeking, path, Budget(steps=1), device=CPU)
    before = path.read_bytes()

    def full(_, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", full)
    with pytest.raises(ModelError, match="No space"):
        state.save(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == ["model.pt"]


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"format": FORMAT + 1}, "later release"),
        ({"format": FORMAT, "kind": "insertion"}, "not a model"),
        ({"format": 1, "kind": "xpgan", "settings": {}, "seed": 0, "data": ""}, "an xpgan model"),
        ({"format": 1, "kind": "insertion", "settings": Goal(), "seed": 0, "data": ""}, "not a"),
        (torch.zeros(3), "not a model"),
    ],
)
def test_foreign_files_are_named_as_such(path, stored, message):
    torch.save(stored, path)
    with pytest.raises(ModelError, match=message):
        Checkpoint.load(path, "insertion")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ModelError, match="damaged"):
        Checkpoint.load(path, "insertion")


if __name__ == "__main__":
    from pathlib import Path

    train(Seeking, Path(sys.argv[1]), Budget(steps=3), device=CPU)
    os._exit(0)  # as the command does: gloo's threads can abort the interpreter's shutdown
