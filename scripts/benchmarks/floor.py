"""losslab's bare step on one batch, with no Lightning, loading or validation. training.py runs this."""

import json
import sys
import time
from pathlib import Path

import torch

from losslab.config.schema import RunSettings, check
from losslab.training.capture import capture
from losslab.trials.assemble import assemble

SECONDS = 4


def main(recipe_path, out):
    recipe = json.loads(Path(recipe_path).read_text())
    on_gpu, bf16 = torch.cuda.is_available(), recipe.pop("bf16")
    device, torch.backends.cudnn.benchmark = torch.device("cuda" if on_gpu else "cpu"), on_gpu
    module, data = assemble(check(RunSettings, recipe))
    module.to(device)
    optimizer = module.optimization.build(module.parameter_groups(), 1, 1, fuse=True)["optimizer"]
    batch = [part.to(device) for part in next(iter(data.train_dataloader()))]

    def loss_of(images, labels):
        return module.objective(*module(images), labels)

    with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        graph = capture(loss_of, batch, module) if on_gpu else None
    steps, seconds = 200 if on_gpu else 4, []
    while sum(seconds[1:]) < SECONDS:
        began = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            if graph:
                loss = graph.replay(batch)
                graph.hand_over(accumulating=False)
            else:
                with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                    loss = loss_of(*batch)
                loss.backward()
            optimizer.step()
        loss.item()
        seconds.append(time.perf_counter() - began)
    Path(out).write_text(json.dumps({"f1": None, "images": steps * len(batch[1]), "seconds": seconds}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
