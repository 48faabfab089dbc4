"""The heads that map encoder features to fixation densities.

A frame, shape (batch, 4), holds the left, top, right and bottom of the network's input as fractions of the stimulus.
Training uses crops and mirror images (left > right), while the centre bias is relative to the whole stimulus.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FULL_FRAME = ((0.0, 0.0, 1.0, 1.0),)
UPSAMPLING = 4  # density cells per patch, on each axis
SUMMARY_WIDTH = 16
POSITION_TERMS = 6


def _initialize_to_zero[Layer: nn.Module](layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def compute_position_terms(grid: Tensor, frame: Tensor) -> Tensor:
    """Return the basis of the centre prior, shape (batch, 6, rows, columns), for a (_, _, rows, columns) `grid`."""
    ones = torch.ones_like(grid[:1, :1], dtype=torch.float32)
    left, top, right, bottom = frame[..., None, None].split(1, 1)
    x = 2 * (left + (right - left) * (ones.cumsum(3) - 0.5) / ones.sum(3, keepdim=True)) - 1
    y = 2 * (top + (bottom - top) * (ones.cumsum(2) - 0.5) / ones.sum(2, keepdim=True)) - 1
    return torch.cat([x, y, x * x, y * y, x**8 + y**8, torch.exp(-12 * (x * x + y * y))], 1)


def compute_gaussian_weights(positions: Tensor, means: Tensor, deviations: Tensor) -> Tensor:
    """Return Gaussians that sum to 1 over the 1-D `positions`, which become the last axis."""
    distance = (positions - means[..., None]) / deviations[..., None]
    # The lower bound keeps products of two tails out of the denormal range, which is slow on a CPU.
    return (-0.5 * distance * distance).clamp(min=-25).softmax(-1)


class ContextBlock(nn.Module):
    """A residual block over each patch's 5 × 5 neighborhood and the globally pooled features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(width, width, 5, padding=2, groups=width)
        self.pooled = nn.Conv2d(2 * width, width, 1)
        self.mix = nn.Sequential(nn.GELU(), nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([x.amax((2, 3), keepdim=True), x.mean((2, 3), keepdim=True)], 1)
        return x + self.mix(self.local(x) + self.pooled(pooled))


class DensityHead(nn.Module):
    """Maps features (batch, channels, rows, columns) to densities (batch, intervals, 4 rows, 4 columns)."""

    def __init__(self, channels: int, summary_channels: int, width: int, interval_count: int = 1) -> None:
        super().__init__()
        self.interval_count = interval_count
        self.project = nn.Sequential(nn.Dropout2d(0.2), nn.Conv2d(channels, width, 1))
        self.summarize = nn.Sequential(nn.Dropout(0.5), nn.Linear(summary_channels, SUMMARY_WIDTH), nn.Tanh())
        self.summary_bias = _initialize_to_zero(nn.Linear(SUMMARY_WIDTH, width))
        self.position_bias = nn.Conv2d(POSITION_TERMS, width, 1)
        self.context = nn.Sequential(ContextBlock(width), ContextBlock(width), nn.GELU())
        self.prior = _initialize_to_zero(nn.Linear(SUMMARY_WIDTH, interval_count * POSITION_TERMS))
        self.prior.bias.data.view(interval_count, -1)[:, 2:4] = -1.5

    def compute_center_prior(self, summary: Tensor, position_terms: Tensor) -> Tensor:
        """Return logits, shape (batch, intervals, rows, columns)."""
        coefficients = self.prior(summary).reshape(-1, self.interval_count, POSITION_TERMS, 1, 1)
        return (coefficients * position_terms[:, None]).sum(2)

    def decode_densities(self, hidden: Tensor, summary: Tensor, frame: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, features: Tensor, summary: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
        """Return the densities and the hidden feature map."""
        summary = self.summarize(summary)
        x = self.project(features) + self.summary_bias(summary)[:, :, None, None]
        hidden = self.context(x + self.position_bias(compute_position_terms(x, frame)))
        with torch.autocast(x.device.type, enabled=False):
            return self.decode_densities(hidden.float(), summary.float(), frame), hidden


class GaussianMixtureHead(DensityHead):
    """Each patch predicts a mixture weight per interval, a 2-D mean offset and a diagonal standard deviation."""

    MAX_OFFSET = 2.0  # in patches

    def __init__(self, channels: int, summary_channels: int, width: int, interval_count: int = 1) -> None:
        super().__init__(channels, summary_channels, width, interval_count)
        self.mixture = nn.Conv2d(width, 5, 1)
        self.mixture.weight.data *= 0.1
        # Saccades undershoot, so the means shift toward the centre.
        self.undershoot = _initialize_to_zero(nn.Linear(SUMMARY_WIDTH, 2))

    def compute_weight_logits(self, logits: Tensor, hidden: Tensor) -> Tensor:
        return logits

    def decode_densities(self, hidden: Tensor, summary: Tensor, frame: Tensor) -> Tensor:
        logits, offsets, deviations = self.mixture(hidden).split([1, 2, 2], 1)
        position_terms = compute_position_terms(hidden, frame)
        logits = self.compute_weight_logits(logits, hidden) + self.compute_center_prior(summary, position_terms)
        undershoot = self.undershoot(summary) * (frame[:, 2:] - frame[:, :2]).sign()
        offsets = self.MAX_OFFSET * offsets.tanh() - undershoot[:, :, None, None] * position_terms[:, :2]
        deviations = 0.25 + 0.5 * deviations.clamp(max=3).exp()
        rows, columns = (torch.arange(side, device=hidden.device).float() for side in hidden.shape[2:])
        cell_offsets = (torch.arange(UPSAMPLING, device=hidden.device) + 0.5) / UPSAMPLING - 0.5
        horizontal, vertical = (
            compute_gaussian_weights(
                (indices.reshape(-1, 1) + cell_offsets).flatten(),
                (indices + offsets[:, axis]).flatten(1),
                deviations[:, axis].flatten(1),
            )
            for axis, indices in enumerate((columns, rows[:, None]))
        )
        weighted = vertical.transpose(1, 2)[:, None] * logits.flatten(2).softmax(2)[:, :, None]
        return (weighted.flatten(1, 2) @ horizontal).reshape(
            -1, self.interval_count, *weighted.shape[2:3], horizontal.shape[2]
        )


def _repeat_prior(layer: nn.Linear, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Repeat the centre prior of a head with one interval for each interval of `layer`."""
    for name in (f"{prefix}weight", f"{prefix}bias"):
        state[name] = torch.cat([state[name]] * (layer.out_features // len(state[name])))


class IntervalMixtureHead(GaussianMixtureHead):
    """A Gaussian mixture whose weights depend on the viewing interval, with a uniform component."""

    UNIFORM_WEIGHT = 0.01  # bounds the loss of a fixation on an unfamiliar image

    def __init__(self, channels: int, summary_channels: int, width: int, interval_count: int) -> None:
        super().__init__(channels, summary_channels, width, interval_count)
        self.interval_logits = _initialize_to_zero(nn.Conv2d(width, interval_count, 1))
        self.prior.register_load_state_dict_pre_hook(_repeat_prior)

    def compute_weight_logits(self, logits: Tensor, hidden: Tensor) -> Tensor:
        return logits + self.interval_logits(hidden)

    def decode_densities(self, hidden: Tensor, summary: Tensor, frame: Tensor) -> Tensor:
        densities = super().decode_densities(hidden, summary, frame)
        return densities + self.UNIFORM_WEIGHT * (densities.mean((2, 3), keepdim=True) - densities)


class GridHead(DensityHead):
    """Convolutions upsample the hidden map to one logit per cell. Checkpoints of formats 1 and 2 use it."""

    def __init__(self, channels: int, summary_channels: int, width: int, interval_count: int = 1) -> None:
        super().__init__(channels, summary_channels, width, interval_count)
        self.coarse = nn.Conv2d(width, 24, 1)
        self.within_patch = _initialize_to_zero(nn.Sequential(nn.Conv2d(width, 4 * 24, 1), nn.PixelShuffle(2)))
        self.refine = nn.Sequential(nn.GELU(), nn.Conv2d(24, 16, 3, padding=1), nn.GELU())
        self.logit = nn.Conv2d(16, 1, 3, padding=1)

    def decode_densities(self, hidden: Tensor, summary: Tensor, frame: Tensor) -> Tensor:
        x = F.interpolate(self.coarse(hidden), scale_factor=2.0, mode="bilinear")
        x = self.refine(x + self.within_patch(hidden))
        logits = self.logit(F.interpolate(x, scale_factor=2.0, mode="bilinear"))
        logits = logits + self.compute_center_prior(summary, compute_position_terms(logits, frame))
        return (logits - logits.logsumexp((2, 3), keepdim=True)).exp()


DENSITY_HEADS = {"interval-mixture": IntervalMixtureHead, "mixture": GaussianMixtureHead, "grid": GridHead}
