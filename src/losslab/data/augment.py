"""Augmenting a batch at once. Chance is drawn beforehand, so the device's part is a pure function."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from losslab.data.images import SMALL_SIZE, Preprocessing
from losslab.data.settings import DataSettings
from losslab.errors import UserError

# The columns of a draw: the resized crop's box, the padded crop's shift, the flip, and the cutout's corner.
TOP, LEFT, HEIGHT, WIDTH, SHIFT_Y, SHIFT_X, FLIP, HOLE_Y, HOLE_X = range(9)
MAX_ASPECT = 4 / 3


@dataclass(frozen=True)
class Augmentation:
    """A resized crop, then a flip, a padded crop and a cutout. Images are uint8 [B, H, W, C] throughout."""

    preprocessing: Preprocessing
    crop_scale: float
    crop_padding: int
    flip: bool
    cutout: int

    @classmethod
    def of(cls, settings: DataSettings, preprocessing: Preprocessing) -> "Augmentation":
        size = preprocessing.size
        scale, padding = (
            (0.35 if preprocessing.fit == "crop" and size > SMALL_SIZE else 1.0),
            size // 8 * (size <= SMALL_SIZE),
        )
        scale = scale if settings.crop_scale is None else settings.crop_scale
        padding = padding if settings.crop_padding is None else settings.crop_padding
        for key, value in (("crop_padding", padding), ("cutout", settings.cutout)):
            if value >= size:
                raise UserError(f"data.{key}={value} must be less than the image size, {size} pixels.")
        return cls(preprocessing, scale, padding, settings.flip, settings.cutout)

    @property
    def resizes(self) -> bool:
        return self.crop_scale < 1

    @property
    def distinct_views(self) -> int:
        """Of one image; at least."""
        return 1000 if self.resizes or self.crop_padding or self.cutout else 1 + self.flip

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """int32 [count, 9]. Each column uses the same random numbers whichever others are switched on."""
        chance = rng.random((9, count))
        side, size = self.preprocessing.stored_size, self.preprocessing.size
        area = side**2 * (self.crop_scale + (1 - self.crop_scale) * chance[HEIGHT])
        aspect = MAX_ASPECT ** (2 * chance[WIDTH] - 1)
        draws = np.empty((count, 9), np.int32)
        for start, length, squared in ((TOP, HEIGHT, area / aspect), (LEFT, WIDTH, area * aspect)):
            draws[:, length] = np.rint(np.sqrt(squared)).clip(1, side)
            draws[:, start] = chance[start] * (side - draws[:, length] + 1)
        for shift, hole in ((SHIFT_Y, HOLE_Y), (SHIFT_X, HOLE_X)):
            draws[:, shift] = np.floor(chance[shift] * (2 * self.crop_padding + 1)) - self.crop_padding
            draws[:, hole] = np.floor(chance[hole] * size) - self.cutout // 2
        draws[:, FLIP] = self.flip & (chance[FLIP] < 0.5)
        return draws

    def frame(self, stored: Tensor, draws: Tensor) -> Tensor:
        """The resized crop and the flip."""
        images = self._crop(stored, draws)
        if not self.flip:
            return images
        rows = torch.arange(len(images), device=images.device) + len(images) * draws[:, FLIP]
        return torch.cat([images, images.flip(2)]).index_select(0, rows)

    def _crop(self, stored: Tensor, draws: Tensor) -> Tensor:
        """From `stored_size` to `size`: the drawn boxes, scaled bilinearly, or else the evaluation view."""
        size, margin = self.preprocessing.size, self.preprocessing.margin
        if not self.resizes:
            return stored[:, margin : margin + size, margin : margin + size]
        centres = (torch.arange(size, device=stored.device) + 0.5) / size

        def axis(start: Tensor, length: Tensor) -> Tensor:
            inside = (centres * length).clamp(min=0.5).minimum(length - 0.5)
            return (start + inside) * (2 / stored.shape[1]) - 1

        box = draws[:, :, None].float()
        ys, xs = axis(box[:, TOP], box[:, HEIGHT]), axis(box[:, LEFT], box[:, WIDTH])
        grid = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), dim=-1)
        scaled = F.grid_sample(stored.permute(0, 3, 1, 2).float(), grid, align_corners=False)
        return scaled.round().to(torch.uint8).permute(0, 2, 3, 1)

    def frame_one(self, stored: Tensor, draw: list[int]) -> Tensor:
        """`frame` for one image [H, W, C], equal within rounding. A CPU does this several times faster."""
        box = stored[draw[TOP] : draw[TOP] + draw[HEIGHT], draw[LEFT] : draw[LEFT] + draw[WIDTH]]
        planes = (box.flip(1) if draw[FLIP] else box).contiguous()[None].permute(0, 3, 1, 2)
        return F.interpolate(planes, self.preprocessing.size, mode="bilinear")[0].permute(1, 2, 0)

    def finish(self, images: Tensor, draws: Tensor) -> Tensor:
        """The padded crop and the cutout. What they uncover is black.

        The crop copies whole rows, since a gather pixel by pixel is slow on a CPU.
        """
        count, size, _, channels = images.shape
        each, along = torch.arange(count, device=images.device), torch.arange(size, device=images.device)
        if padding := self.crop_padding:
            side = size + 2 * padding
            padded = F.pad(images.flatten(2), (padding * channels, padding * channels, padding, padding))
            rows = (each * side + padding + draws[:, SHIFT_Y])[:, None] + along
            starts = (rows * side + padding + draws[:, SHIFT_X, None]) * channels
            row_at_each_byte = padded.flatten().unfold(0, size * channels, 1)
            images = row_at_each_byte.index_select(0, starts.flatten()).view(images.shape)
        if self.cutout:
            beside_y, beside_x = (
                ((along < corner) | (along >= corner + self.cutout)).to(torch.uint8)
                for corner in (draws[:, HOLE_Y, None], draws[:, HOLE_X, None])
            )
            images = images * (beside_y[:, :, None, None] | beside_x[:, None, :, None])
        return images.contiguous()
