"""Record PyTorch's optimisers into pytorch_steps.json. The tests read that file, not PyTorch.

Each run makes eight steps on sum((w - k) ** 4) / 4 over k = 0..3, from START.
"""

import json
from pathlib import Path

import torch

START = [0.5, -1.0, 2.0, 4.25]
RUNS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.05, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "dampening": 0.3}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
    ("SGD", {"maximize": True, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.2, "momentum": 0.5, "max_norm": 2.0}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": [0.5, 0.7], "eps": 1e-3, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.3, "betas": [0.5, 0.7], "amsgrad": True}),
    ("Adam", {"lr": 0.1, "group": {"lr": 0.02, "weight_decay": 0.3}}),
    ("Adam", {"lr": 0.1, "schedule": ["StepDecay", 3, 0.5]}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.3, "group": {"lr": 0.2, "weight_decay": 0.0}}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.3, "schedule": ["CosineDecay", 8, 0.1]}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 1e-3, "weight_decay": 0.1, "momentum": 0.7}),
    ("RMSprop", {"alpha": 0.8, "centered": True}),
    ("RMSprop", {"alpha": 0.8, "centered": True, "momentum": 0.7}),
]


def record(name, options):
    options = dict(options)
    max_norm, group, schedule = (
        options.pop(key, None) for key in ("max_norm", "group", "schedule")
    )
    weights = [torch.tensor(w, dtype=torch.float64, requires_grad=True) for w in START]
    params = [{"params": weights[:2], **group}, {"params": weights[2:]}] if group else weights
    optimizer = getattr(torch.optim, name)(params, **options)
    if schedule and schedule[0] == "StepDecay":
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, *schedule[1:])
    elif schedule:
        lowest = schedule[2] * options["lr"]
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, schedule[1], lowest)
    for _ in range(8):
        optimizer.zero_grad()
        (sum((w - k) ** 4 for k, w in enumerate(weights)) / 4).backward()
        if max_norm:
            torch.nn.utils.clip_grad_norm_(weights, max_norm)
        optimizer.step()
        if schedule:
            schedule.step()
        yield [w.item() for w in weights]


if __name__ == "__main__":
    runs = [json.dumps([name, options, list(record(name, options))]) for name, options in RUNS]
    head = f'{{"pytorch": "{torch.__version__}", "start": {START}, "runs": [\n'
    Path(__file__).with_name("pytorch_steps.json").write_text(head + ",\n".join(runs) + "\n]}\n")
