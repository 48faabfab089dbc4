"""Per-dataset parameters for effects of the tracker and the experiment, which the image does not cause."""

from typing import NamedTuple

import torch
from torch import Tensor

from fixpredict.models.gaze.density_head import compute_gaussian_weights, compute_position_terms

PARAMETER_COUNT = 7
SCANPATH_PARAMETER_COUNT = 3  # the last parameters, which only the next-fixation head uses
# The noise is squared, so its gradient vanishes at 0 and fitting starts above that.
INITIAL_PARAMETERS = (0.0, 0.0, 0.2, 0.0, 0.0, 0.0, 0.0)
LENGTH_UNIT = 0.025  # in square roots of the image area; gives all parameters a similar scale
MIN_DEVIATION_CELLS = 0.5  # keeps the kernel smooth enough for a gradient with respect to the offset


class Calibration(NamedTuple):
    """The parameters of each image of a batch. All are zero for the neutral calibration."""

    offset: Tensor  # (batch, 2), in square roots of the image area
    noise: Tensor  # (batch,), a standard deviation in the same unit
    center_bias: Tensor  # (batch,), logits lost between the centre and the middle of an edge
    amplitude_exponent: Tensor  # (batch,), multiplies the log saccade amplitude in the next fixation's logit
    short_saccade_logit: Tensor  # (batch,)
    log_duration: Tensor  # (batch,), added to the mean log duration

    @classmethod
    def from_parameters(cls, parameters: Tensor, frame: Tensor) -> Calibration:
        """Convert stored `parameters`, shape (batch, PARAMETER_COUNT), to the coordinates of `frame`."""
        sides = frame[:, 2:] - frame[:, :2]
        unit = LENGTH_UNIT / (sides[:, :1] * sides[:, 1:]).abs().sqrt()
        offset, noise = parameters[:, :2] * sides.sign() * unit, parameters[:, 2] * unit[:, 0]
        return cls(offset, noise, *parameters[:, 3:].unbind(1))

    def transform_densities(self, densities: Tensor, frame: Tensor) -> Tensor:
        """Shift, blur and reweight `densities`, shape (batch, intervals, rows, columns)."""
        cells_per_unit = torch.ones_like(densities[0, 0]).sum().sqrt()
        deviation = ((self.noise * cells_per_unit).square() + MIN_DEVIATION_CELLS**2).sqrt()[:, None]
        rows, columns = (torch.arange(side, device=densities.device).float() for side in densities.shape[2:])
        # Each output cell averages input cells, so a shift extends the border instead of leaving it empty.
        horizontal, vertical = (
            compute_gaussian_weights(indices, indices - cells_per_unit * self.offset[:, axis, None], deviation)[:, None]
            for axis, indices in enumerate((columns, rows))
        )
        squared_radius = compute_position_terms(densities, frame)[:, 2:4].sum(1, keepdim=True)
        result = vertical @ densities @ horizontal.transpose(2, 3)
        result = result * (-self.center_bias[:, None, None, None] * squared_radius).exp()
        return result / result.sum((2, 3), keepdim=True)
