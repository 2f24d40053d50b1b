"""Record PyTorch's models into pytorch/. The tests read those files, not PyTorch.

Each model leaves its float32 weights as safetensors, and some inputs with its outputs as JSON.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).with_name("pytorch")

torch.manual_seed(0)
MODELS = {
    "mlp": (
        nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)),
        torch.randn(2, 3),
    ),
    "dropout": (
        nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Dropout(), nn.Linear(4, 2)),
        torch.randn(2, 3),
    ),
    "convolution": (
        nn.Sequential(
            nn.Conv2d(2, 3, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(6, 2)
        ),
        torch.randn(2, 2, 4, 6),
    ),
    "embedding": (
        nn.Sequential(nn.Embedding(5, 2), nn.Flatten(), nn.Linear(6, 2)),
        torch.tensor([[0, 4, 4], [3, 1, 2]]),
    ),
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    record = {"pytorch": torch.__version__}
    for name, (model, X) in MODELS.items():
        save_file(model.state_dict(), FOLDER / f"{name}.safetensors")
        outputs = model.double().eval()(X.double() if X.is_floating_point() else X)
        record[name] = {"X": X.tolist(), "outputs": outputs.tolist()}
    (FOLDER / "outputs.json").write_text(json.dumps(record) + "\n")
