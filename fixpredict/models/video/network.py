"""The temporal network: a few hundred parameters that map one step's features to the next step's density."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fixpredict.models.gaze.density_head import compute_gaussian_weights
from fixpredict.models.network import Example, Network
from fixpredict.models.video.config import VideoConfig
from fixpredict.models.video.features import FEATURE_NAMES

SHOT_TIME_CONSTANT_S, CENTER_TIME_CONSTANT_S = 2.5, 1.0
UNIFORM_WEIGHT = 0.005
SIGMA_UNIT = 0.02  # in square roots of the frame's area
RADIUS_FEATURES = slice(FEATURE_NAMES.index("x squared"), FEATURE_NAMES.index("y squared") + 1)


def _normalize_densities(values: Tensor) -> Tensor:
    return values / values.sum((-2, -1), keepdim=True)


class TemporalNetwork(Network):
    """A mixture of blurred softmax densities, whose logits are a small perceptron of each cell's features.

    At the start of a shot, the mixture also holds the density of the observers who have not yet responded to it.
    """

    config: VideoConfig

    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        self.config, input_count = config, len(FEATURE_NAMES) + 1
        self.linear = nn.Linear(input_count, config.components, bias=False)
        self.hidden = nn.Linear(input_count, config.hidden_width)
        self.output = nn.Linear(config.hidden_width, config.components, bias=False)
        self.linear.weight.data.normal_(0, 0.05)[:, 0] = 1  # starts as a moving average of the image model's density
        self.output.weight.data *= 0.1
        self.log_sigmas = nn.Parameter(torch.linspace(-0.3, 1, config.components))
        self.component_logits = nn.Parameter(torch.zeros(config.components))
        self.log_latency_s = nn.Parameter(torch.tensor([0.2, 0.08]).log())  # the median and the spread
        self.initial_center_bias = nn.Parameter(torch.tensor(3.0))

    def compute_densities(self, features: Tensor, shot_seconds: Tensor, offsets: Tensor) -> Tensor:
        """Return densities (batch, rows, columns), moved by `offsets` (batch, 2) in units of SIGMA_UNIT."""
        previous, squared_radius = features[:, -1], features[:, RADIUS_FEATURES].sum(1)
        seconds = shot_seconds[:, None, None]
        timing = [
            (-seconds / SHOT_TIME_CONSTANT_S).exp().expand_as(previous),
            (-seconds / CENTER_TIME_CONSTANT_S).exp() * squared_radius,
        ]
        inputs = torch.cat([features[:, :-1].permute(0, 2, 3, 1), torch.stack(timing, 3)], 3)
        logits = (self.linear(inputs) + self.output(F.softplus(self.hidden(inputs)))).permute(0, 3, 1, 2)
        components = logits.flatten(2).softmax(2).reshape_as(logits)
        unit = SIGMA_UNIT * torch.ones_like(previous[0]).sum().sqrt()
        rows, columns = (torch.arange(side, device=features.device).float() for side in features.shape[2:])
        horizontal, vertical = (
            compute_gaussian_weights(
                indices, indices - unit * offsets[:, axis, None, None], unit * self.log_sigmas.exp()[:, None]
            )
            for axis, indices in enumerate((columns, rows))
        )
        components = _normalize_densities(vertical @ components @ horizontal.transpose(2, 3))
        density = (components * self.component_logits.softmax(0)[:, None, None]).sum(1)
        # `previous` has a mean of 1 after a cut and is 0 in the first shot, where the centre bias remains.
        before = _normalize_densities(previous + 1e-3 * (-self.initial_center_bias * squared_radius).exp())
        median, spread = self.log_latency_s.exp().unbind()
        density = density + torch.sigmoid((median - seconds) / spread) * (before - density)
        return density + UNIFORM_WEIGHT * (density.mean((1, 2), keepdim=True) - density)

    def predict_step(self, features: Tensor, shot_seconds: Tensor) -> tuple[Tensor]:
        return (self.compute_densities(features, shot_seconds, torch.zeros(1, 2, device=features.device)),)

    def get_graph_examples(self) -> dict[str, list[Example]]:
        return {"predict_step": [Example(torch.zeros(1, len(FEATURE_NAMES), 9, 16), (2, 3)), Example(torch.zeros(1))]}
