"""losslab's bare step on one batch, with no Lightning, loading or validation. training.py runs this."""

import json
import sys
import time
from pathlib import Path

import torch

from losslab.training.capture import captured
from losslab.trials.assemble import assemble

SECONDS = 4


def main(recipe_path, out):
    recipe = json.loads(Path(recipe_path).read_text())
    on_gpu, bf16 = torch.cuda.is_available(), recipe.pop("bf16")
    device = torch.device("cuda", 0) if on_gpu else torch.device("cpu")
    recipe["trainer"]["capture"] = torch.backends.cudnn.benchmark = on_gpu
    module = assemble(recipe, device, "bf16" if bf16 else "fp32").to(device)
    module.manual_backward = torch.Tensor.backward
    optimizer, batch = module.configure_optimizers(), next(module.data.batches(0))
    step = captured(module.step, batch, module, optimizer) if on_gpu else module.step
    steps, seconds = 200 if on_gpu else 4, []
    while sum(seconds[1:]) < SECONDS:
        began = time.perf_counter()
        for _ in range(steps):
            step(batch)
        module.loss_sum.item()
        seconds.append(time.perf_counter() - began)
    images = steps * module.data.batch_size * module.data.accumulate
    Path(out).write_text(json.dumps({"f1": None, "images": images, "seconds": seconds}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
