"""The Gaussian mixture head, the calibration, the auxiliary losses and the training transforms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fixpredict.models.gaze.calibration import LENGTH_UNIT, Calibration
from fixpredict.models.gaze.config import GazeConfig
from fixpredict.models.gaze.density_head import FULL_FRAME, GaussianMixtureHead, IntervalMixtureHead
from fixpredict.models.gaze.losses import compute_consistency_loss
from fixpredict.models.gaze.samples import _create_shifted_pair
from fixpredict.models.gaze.transforms import Crop
from fixpredict.models.gaze.viewing_time import estimate_viewing_density

FULL, MIRRORED = torch.tensor(FULL_FRAME), torch.tensor([[1.0, 0, 0, 1]])


def compute_moments(density):
    """Return the mean and the standard deviation along x and y, in cells."""
    marginals = [(density.sum(axis), torch.arange(density.shape[1 - axis]) + 0.5) for axis in (0, 1)]
    means = np.array([float(weights @ cells) for weights, cells in marginals])
    return means, np.sqrt([float(weights @ cells**2) for weights, cells in marginals] - means**2)


@torch.no_grad()
def compute_mean_position(offset=(0.0, 0.0), undershoot=0.0, frame=FULL):
    """Return the mean, in patches, of a 20 × 10 mixture whose weight is all on the patch at (14.5, 4.5)."""
    head, hidden = GaussianMixtureHead(8, 8, 5), torch.zeros(1, 5, 10, 20)
    head.mixture.weight.copy_(torch.eye(5)[..., None, None])
    head.mixture.bias.zero_()
    head.undershoot.bias.fill_(undershoot)
    hidden[0, :3, 4, 14] = torch.tensor([40, *(torch.tensor(offset) / head.MAX_OFFSET).atanh()])
    return compute_moments(head.decode_densities(hidden, torch.zeros(1, 16), frame)[0, 0])[0] / 4


def test_offset_moves_component_mean():
    assert compute_mean_position((1.25, -0.5)) == pytest.approx([15.75, 4], abs=0.01)


@pytest.mark.parametrize("frame", [FULL, MIRRORED])
def test_undershoot_moves_mean_toward_center(frame):
    assert compute_mean_position(undershoot=1, frame=frame) == pytest.approx([14.05, 4.6], abs=0.01)


@given(st.integers(2, 40), st.integers(2, 40), st.sampled_from([0.0, 1.0, 1000.0]))
def test_interval_densities_are_normalized_and_bounded_below(rows, columns, scale):
    torch.manual_seed(rows * columns)
    head = IntervalMixtureHead(8, 8, 5, 3).eval()
    densities, _ = head(scale * torch.randn(2, 8, rows, columns), torch.randn(2, 8), FULL)
    assert densities.shape == (2, 3, 4 * rows, 4 * columns)
    assert densities.sum((2, 3)).flatten().tolist() == pytest.approx([1] * 6, abs=1e-3)
    assert densities.min() * 16 * rows * columns > 0.99 * head.UNIFORM_WEIGHT


def test_fine_tuning_starts_every_interval_at_single_density():
    config = GazeConfig(density_head="mixture").add_calibrations(["lab"], is_fine_tuning=True)
    torch.manual_seed(0)
    single, extended = GaussianMixtureHead(8, 8, 5).eval(), IntervalMixtureHead(8, 8, 5, config.interval_count).eval()
    torch.nn.init.normal_(single.prior.weight)
    extended.load_state_dict(single.state_dict(), strict=False)
    inputs = torch.randn(1, 8, 6, 9), torch.randn(1, 8), FULL
    expected = (1 - extended.UNIFORM_WEIGHT) * single(*inputs)[0] + extended.UNIFORM_WEIGHT / (16 * 6 * 9)
    assert config.interval_count == 5 and torch.allclose(extended(*inputs)[0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0.2, [1, 0, 0, 0, 0]), (3, [0.85, 1, 0.7, 0, 0]), (4.8, [0.85, 1, 1, 1.5, 0]), (9.3, [0.85, 1, 1, 2, 4])],
)
def test_interval_weights_follow_viewing_time(seconds, expected):
    assert GazeConfig().get_interval_weights(seconds) == pytest.approx(np.divide(expected, sum(expected)))


@pytest.mark.parametrize(("frame", "x_sign"), [(FULL, 1), (MIRRORED, -1)])
def test_calibration_applies_offset_and_noise(frame, x_sign):
    density = torch.zeros(1, 1, 100, 100)
    density[..., 50, 50] = 1
    parameters = torch.tensor([[0.05, -0.1, 0.03, 0, 0, 0, 0]]) / LENGTH_UNIT
    means, deviations = compute_moments(
        Calibration.from_parameters(parameters, frame).transform_densities(density, frame)[0, 0]
    )
    assert means == pytest.approx([50.5 + 5 * x_sign, 40.5], abs=0.01)
    assert deviations == pytest.approx([3, 3], abs=0.05)


def test_consistency_loss_is_zero_only_for_maps_that_follow_shift():
    distance = np.hypot(*(np.indices((160, 200)) - np.array([70, 90])[:, None, None]))
    image = Image.fromarray(np.exp(-0.5 * (distance / 10) ** 2).astype(np.float32) + 1e-4)
    pair = _create_shifted_pair(image, Crop(is_mirrored=True), (100, 80), np.random.default_rng(1))
    log_maps, shift = torch.tensor(pair["pair_pixels"]).log(), torch.tensor(pair["pair_shift"]).float()
    assert compute_consistency_loss(log_maps, shift) < 1e-4 < 0.05 < compute_consistency_loss(log_maps, 0 * shift)


def test_mirrored_crop_transforms_pixels_and_positions_alike():
    image, crop = Image.new("L", (200, 100)), Crop((0.5, 0, 1, 1), is_mirrored=True)
    image.putpixel((120, 25), 255)
    assert np.argwhere(crop.transform_image(image, (100, 100))).tolist() == [[25, 79]]
    assert crop.transform_positions(np.array([120.5, 25.5]), image.size, (100, 100)) == pytest.approx([79.5, 25.5])


def test_viewing_density_favors_first_fixation_early_and_is_unchanged_at_three_seconds():
    density, first_density = np.array([[0.5, 0.5]], np.float32), np.array([[0.9, 0.1]], np.float32)
    early, reference, late = (estimate_viewing_density(density, first_density, seconds) for seconds in (1, 3, 7))
    assert reference == pytest.approx(density, rel=1e-5)
    assert 0.6 < early[0, 0] < 0.9 and late[0, 0] < 0.48 and [early.sum(), late.sum()] == pytest.approx([1, 1])
