"""The LightningModule: any model, any loss, and the same scores for all."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal

import torch
import torch.distributed as dist
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.seed import isolate_rng
from torch import Tensor, nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import LBFGS, Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torchmetrics import MeanMetric

from losslab.data.mixing import MixedBatch
from losslab.data.module import TrainingLoader
from losslab.errors import UserError
from losslab.models.classifier import Classifier
from losslab.training.capture import CapturedPasses, capture, say_eager
from losslab.training.evaluation import Evaluation, true_float32
from losslab.training.gather import Embedded, gather, gather_pass, world
from losslab.training.objective import Objective, Term
from losslab.training.optimization import Optimization
from losslab.training.probe import fit_head
from losslab.training.seeding import reseed

PROBE_IMAGES, PROBE_IMAGES_PER_CLASS = 50_000, 20  # with fewer, an epoch would score below the final fit


class TrainingModule(LightningModule):
    """Batches are (images, labels). It logs `train/loss`, and every metric as `val/f1`, `test/f1` and so on.

    `loss` reads the `logits` or the `embedding`. In the latter case the classifier is fitted on training
    embeddings before each validation. With a `seed`, an epoch's dropout and mining follow from it alone.
    With `capture="auto"`, a step is captured only on one GPU, and if it takes little memory.
    """

    evaluation: Evaluation  # the latest, of validation or test

    def __init__(
        self,
        model: Classifier,
        loss: nn.Module,
        optimization: Optimization | None = None,
        *,
        reads: str = "logits",
        seed: int | None = None,
        capture: bool | Literal["auto"] = False,
        compile: bool = False,
    ) -> None:
        super().__init__()
        self.model = model.place(model.shift.device)
        self.objective = loss if isinstance(loss, Objective) else Objective({"loss": Term(loss, reads=reads)})
        self.optimization, self.seed = optimization or Optimization(), seed
        self.captures, self.compiles = capture, compile
        self.fits_head = not self.objective.reads_logits
        if self.fits_head:
            model.head.requires_grad_(False)
        else:
            model.set_cosine_scale(self.objective.cosine_scale)
        self.temperature, self.mean_loss = 1.0, MeanMetric(nan_strategy="disable")
        self._compiled: Any = None
        self._captured: CapturedPasses | None = None
        self._embedded: list[tuple[Tensor, Tensor]] = []

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return (self._compiled or self.model)(images)

    def parameter_groups(self) -> list[dict[str, Any]]:
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        if not weights:
            raise UserError(
                "model.freeze=backbone leaves nothing for a loss on embeddings to train. "
                "Add a projection, such as model.embedding_size=128."
            )
        return [{"params": weights}, *self.objective.parameter_groups()]

    def configure_optimizers(self) -> Any:
        trainer = self.trainer
        steps = trainer.estimated_stepping_batches
        steps_per_epoch = -(-trainer.num_training_batches // trainer.accumulate_grad_batches)
        # A fused step undoes fp16's loss scaling itself, which is too late for clipping.
        fuse = (
            not (trainer.gradient_clip_val and trainer.precision == "16-mixed") and self.device.type != "mps"
        )
        built = self.optimization.build(self.parameter_groups(), steps_per_epoch, steps, fuse=fuse)
        if isinstance(built["optimizer"], LBFGS):  # it cannot flatten channels-last weights
            self.model.to(memory_format=torch.contiguous_format)
        return built

    def forget_graph(self) -> None:
        """For a callback that changes what a step computes: the next step is captured anew."""
        self._captured = None

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self._captured and not loss.requires_grad:
            self._captured.hand_over(accumulating=self.trainer.accumulate_grad_batches > 1)
        else:
            loss.backward(create_graph=self._needs_second_order)

    @property
    def _needs_second_order(self) -> bool:
        return getattr(self.trainer.optimizers[0], "is_second_order", False)  # as timm's Adahessian says

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        """Lightning's own refuses a fused optimizer even in bf16, which has no loss scaling."""
        if self.trainer.precision == "16-mixed":
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
        elif gradient_clip_val:
            clip = clip_grad_value_ if gradient_clip_algorithm == "value" else clip_grad_norm_
            clip(self.parameters(), gradient_clip_val)

    def on_train_start(self) -> None:
        if self.compiles:  # a function, not the module, which leaves the keys of the state dict alone
            self._compiled = torch.compile(self.model.forward, dynamic=False)
        obstacles = {
            "it is not on a GPU": self.device.type != "cuda",
            "it spans several devices": self.trainer.world_size > 1,
            "the optimizer needs second derivatives": self._needs_second_order,
        }
        if self.captures and any(obstacles.values()):
            if self.captures != "auto" and self.trainer.is_global_zero:
                say_eager(next(reason for reason, applies in obstacles.items() if applies))
            self.captures = False

    def on_train_epoch_start(self) -> None:
        if self.seed is not None:
            reseed(self.seed, "epoch", self.current_epoch)
        self.objective.set_epoch(self.current_epoch)
        self._validated = False

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        tensors = batch if isinstance(batch, MixedBatch) else batch[:2]
        self._part = batch_idx % self.trainer.accumulate_grad_batches
        if self.captures and self._captured is None:
            self._captured = capture(self.loss_of, tensors, self, only_light=self.captures == "auto")
            self.captures = self.captures if self._captured else False
        if self._captured and self._captured.fits(tensors):
            factor = self._captured.factor.fill_(1 / self.trainer.accumulate_grad_batches)
            if scaler := self.trainer.scaler:
                factor.copy_(scaler.scale(factor))
            loss = self._captured.replay(tensors)
        else:
            loss = self.loss_of(*tensors)
        # A call of `log` takes a millisecond, which is more than a whole step on cached activations.
        every = self.trainer.log_every_n_steps or math.inf  # type: ignore[attr-defined]
        self.mean_loss.update(loss.detach())
        if batch_idx == 0:
            self.log("train/loss", self.mean_loss, on_step=False, on_epoch=True, batch_size=1)
        if (self.global_step + 1) % every == 0:
            self.log("train/step_loss", loss, prog_bar=True, batch_size=1)
        return loss

    def loss_of(
        self, images: Tensor, labels: Tensor, other_labels: Tensor | None = None, share: Tensor | None = None
    ) -> Tensor:
        """The loss sees the batch of all processes."""
        with self._own_dropout():
            outputs = self(images)
        loader = self.trainer.train_dataloader
        total = loader.batch_size if isinstance(loader, TrainingLoader) else len(labels) * world()[1]
        embedding, logits = (gather(output, total) for output in outputs)
        loss = self.objective(embedding, logits, gather(labels, total))
        if other_labels is None or share is None:
            return loss
        return share * loss + (1 - share) * self.objective(embedding, logits, gather(other_labels, total))

    @contextmanager
    def _own_dropout(self) -> Iterator[None]:
        """Ranks drop different units, yet their losses share one stream and so mine the same triplets."""
        rank, size = world()
        seed = self.seed if size > 1 else None
        with torch.random.fork_rng(
            [self.device] if self.device.type == "cuda" else [], enabled=seed is not None
        ):
            if seed is not None:
                reseed(seed, "dropout", self.global_step, self._part, rank)
            yield

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_train_epoch_end(self) -> None:
        logged = self.trainer.callback_metrics
        if not logged["train/loss"].isfinite():
            raise self._diverged("the loss is")
        if not self.trainer.enable_validation:
            self._fit_head()
        # Lightning would step it after the checkpoint, so that a resumed run would lack this step.
        scheduler, monitor = self.lr_schedulers(), self.optimization.monitor
        if isinstance(scheduler, ReduceLROnPlateau) and (self._validated or not monitor.startswith("val/")):
            if monitor not in logged:
                raise UserError(
                    f"scheduler.monitor={monitor} is not logged. Choose from: {', '.join(logged)}."
                )
            scheduler.step(logged[monitor].item())

    def on_train_end(self) -> None:
        self._captured = self._compiled = None
        self.zero_grad()

    def on_validation_epoch_start(self) -> None:
        if dist.is_initialized():
            for buffer in self.model.buffers():  # on a CPU, each rank has BatchNorm statistics of its own
                dist.broadcast(buffer, 0)
        if not self.trainer.sanity_checking:
            self._fit_head()
        self.on_test_epoch_start()

    def on_test_epoch_start(self) -> None:
        # A copy, since weight averaging puts the training weights back before the scores are computed.
        self._heads, self._embedded = [copy.deepcopy(self.model.head)], []

    def validation_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        self._embedded.append(self._embed(batch))

    def test_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        self._embedded.append(self._embed(batch))

    def on_validation_epoch_end(self) -> None:
        self._score("val", self.trainer.val_dataloaders, None)
        self.temperature, self._validated = self.evaluation.temperature, True

    def on_test_epoch_end(self) -> None:
        self._score("test", self.trainer.test_dataloaders, self.temperature)

    def predict_step(self, batch: Sequence[Tensor] | Tensor, batch_idx: int) -> Tensor:
        """Temperature-scaled probabilities."""
        embedding, _ = self._embed((batch, batch) if isinstance(batch, Tensor) else (batch[0], batch[0]))
        return (self.model.head(embedding) / self.temperature).softmax(1)

    @property
    def _fitting(self) -> bool:
        return self.trainer.state.fn == "fit"

    def _embed(self, batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Epochs are scored in the training precision, and a finished model in float32."""
        precision: AbstractContextManager[None] = (
            self.trainer.precision_plugin.forward_context() if self._fitting else true_float32(self.device)
        )
        with torch.no_grad(), precision:
            return self.model.embed(batch[0].to(self.device)), batch[1].to(self.device)

    def _gathered(self, batches: list[tuple[Tensor, Tensor]], loader: Any) -> Embedded:
        embedded = gather_pass(batches, loader)
        if not embedded.embedding.isfinite().all():
            raise self._diverged("the embeddings are")
        return embedded

    def _score(self, split: str, loader: Any, temperature: float | None) -> None:
        embedded, self._embedded = self._gathered(self._embedded, loader), []
        self.evaluation = Evaluation.of(
            embedded, self._heads.pop().to(embedded.embedding.device), temperature
        )
        if self.evaluation.scores["nll"] is None:
            raise self._diverged("the logits are")
        scores = {
            f"{split}/{key}": value for key, value in self.evaluation.scores.items() if value is not None
        }
        self.log_dict(scores, sync_dist=True, reduce_fx="max")  # every rank has the same

    def _fit_head(self) -> None:
        limit = max(PROBE_IMAGES, PROBE_IMAGES_PER_CLASS * self.model.head.out_features)
        ours = getattr(self.trainer.datamodule, "probe_dataloader", None)  # type: ignore[attr-defined]
        if not self.fits_head or (loader := ours(limit) if ours else self.trainer.train_dataloader) is None:
            return
        modes, batches, wanted = {layer: layer.training for layer in self.model.modules()}, [], limit
        self.model.eval()
        with torch.inference_mode(False), torch.enable_grad(), isolate_rng(include_cuda=False):
            for batch in loader:
                batches.append(self._embed(batch))
                if not ours and (wanted := wanted - len(batch[0]) * world()[1]) <= 0:
                    break
            fit_head(self.model.head, *self._gathered(batches, loader)[:2])
        for layer, training in modes.items():
            layer.training = training

    def _diverged(self, what: str) -> UserError:
        return UserError(
            f"Training diverged at epoch {self.current_epoch + 1}: {what} no longer finite. "
            "Lower optimizer.lr, or set trainer.gradient_clip_val."
        )
