"""Builds the input and target tensors of a batch. Nothing here uses the network, so it runs in worker processes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fixpredict.core.density import Size, normalize_map, sum_gaussians
from fixpredict.core.scanpath import Scanpath, concatenate_positions
from fixpredict.core.viewing import compute_timeline
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.io.images import load_image
from fixpredict.io.maps import read_map
from fixpredict.models.gaze.batching import BatchPlan
from fixpredict.models.gaze.config import INTERVAL_STARTS_S, GazeConfig
from fixpredict.models.gaze.density_head import UPSAMPLING
from fixpredict.models.gaze.proposal import Proposal
from fixpredict.models.gaze.transforms import Crop
from fixpredict.models.objective import TrainingContext

# In density cells. The training value is slightly below a tracker's error.
TRAINING_SIGMA, VALIDATION_SIGMA = 0.6, 0.4
TRAINING_CANDIDATES, VALIDATION_CANDIDATES = 96, 192
MAX_TRAINING_FIXATIONS = 64  # per image and step, for the next-fixation head
PROPOSAL_SIGMA, PROPOSAL_UNIFORM_WEIGHT = 0.035, 0.25  # the sigma is in square roots of the image area
DURATION_DROPOUT = 0.1  # the fraction of histories presented without durations
MIN_ONSET_MS = 80  # An earlier fixation was planned before the stimulus appeared.
GRAYSCALE_PROBABILITY = 0.05
MAX_SHIFT_PX = 6
SHIFTED_FRACTION = 0.2  # of a batch, for the consistency loss
SHIFTED_CROP_SCALE = 0.6  # The effect of a shift is local, so a crop of this scale shows it at a third of the cost.

type Arrays = dict[str, np.ndarray]


def _select_scanpaths(stimulus: Stimulus) -> list[Scanpath]:
    """Return the ordered scanpaths, without the fixations that the stimulus cannot have caused."""
    return [
        scanpath if scanpath.onset_ms is None or len(scanpath) == 1 else scanpath[~(scanpath.onset_ms < MIN_ONSET_MS)]
        for scanpath in stimulus.sequences
    ]


def _create_density_target(stimulus: Stimulus, crop: Crop, grid: Size, sigma: float, weights: np.ndarray) -> Arrays:
    """Return the joint density of interval and position. Without onsets, it is the outer product with `weights`."""
    if scanpaths := _select_scanpaths(stimulus):
        xy = crop.transform_positions(concatenate_positions(scanpaths), stimulus.size, grid)
        onsets_s = np.concatenate([compute_timeline(scanpath)[0] for scanpath in scanpaths]) / 1000
        intervals = np.searchsorted(INTERVAL_STARTS_S[1 : len(weights)], onsets_s, "right")
        target = np.stack([sum_gaussians(xy[intervals == index], grid, sigma) for index in range(len(weights))])
    elif stimulus.density_path and not stimulus.scanpaths:
        target = weights[:, None, None] * crop.transform_density(normalize_map(read_map(stimulus.density_path)), grid)
    else:
        xy = crop.transform_positions(stimulus.points, stimulus.size, grid)
        target = weights[:, None, None] * sum_gaussians(xy, grid, sigma)
    # A crop that excludes every fixation contributes no loss.
    target = target / max(float(target.sum()), 1e-3)
    return {"target": target[None], "has_onsets": np.array([float(bool(stimulus.sequences))])}


def _crop_scanpaths(stimulus: Stimulus, crop: Crop, grid: Size) -> list[Scanpath]:
    """Return the scanpaths in cells of `grid`, without the fixations outside `crop`."""
    cropped = []
    for scanpath in _select_scanpaths(stimulus):
        xy = crop.transform_positions(scanpath.xy, stimulus.size, grid)
        if (is_inside := ((xy >= 0) & (xy <= grid)).all(1)).any():
            cropped.append(replace(scanpath, xy=xy)[is_inside])
    return cropped


def _create_fixation_targets(
    scanpaths: list[Scanpath],
    others: list[Scanpath],
    crop: Crop,
    grid: Size,
    is_training: bool,
    rng: np.random.Generator,
) -> Arrays:
    """Draw importance samples for the fixations of `scanpaths`.

    The proposal comes from the `others`' fixations, so it needs no forward pass and is independent of the targets.
    """
    density = normalize_map(sum_gaussians(concatenate_positions(others), grid, PROPOSAL_SIGMA * np.sqrt(np.prod(grid))))
    proposal = Proposal(np.log((1 - PROPOSAL_UNIFORM_WEIGHT) * density + PROPOSAL_UNIFORM_WEIGHT / density.size), grid)
    start = crop.transform_positions(np.array([0.5, 0.5]), (1, 1), grid)
    history, positions, log_durations = proposal.encode_scanpaths(scanpaths, start)
    if is_training:
        selected = rng.permutation(len(positions))[:MAX_TRAINING_FIXATIONS]
        history, positions, log_durations = history[selected], positions[selected], log_durations[selected]
        history[rng.random(len(selected)) < DURATION_DROPOUT, :, 2] = 0
    candidate_count = TRAINING_CANDIDATES if is_training else VALIDATION_CANDIDATES
    candidates, log_weights = proposal.sample_scoring_candidates(history, positions, candidate_count, rng)
    # The unit is that of the whole image. In the crop's own unit, saccades would be longer than the recorded ones.
    history[..., :2] *= crop.scale
    candidates *= crop.scale
    return {"history": history, "candidates": candidates, "log_weights": log_weights, "log_durations": log_durations}


def _create_shifted_pair(image: Image.Image, crop: Crop, size: Size, rng: np.random.Generator) -> Arrays:
    """Return two windows of `size` that differ by a shift of at most MAX_SHIFT_PX on each axis."""
    padded_size = np.add(size, MAX_SHIFT_PX)
    pixels = crop.transform_image(image, (size[0] + MAX_SHIFT_PX, size[1] + MAX_SHIFT_PX))
    corners = rng.integers(MAX_SHIFT_PX + 1, size=(2, 2))
    windows = [tuple((np.array([corner, corner + size]) / padded_size).ravel()) for corner in corners]
    return {
        "pair_pixels": np.stack([pixels[top : top + size[1], left : left + size[0]] for left, top in corners]),
        "pair_frames": np.array([crop.select_window(window).frame for window in windows]),
        "pair_shift": ((corners[1] - corners[0]) / size)[None],
    }


@dataclass(frozen=True)
class SampleLoader:
    config: GazeConfig
    context: TrainingContext
    is_training: bool = False
    is_augmented: bool = False
    has_pixels: bool = True
    has_fixations: bool = True
    has_shifted_pairs: bool = False
    teacher_config: GazeConfig | None = None

    def _load_pixels(self, stimulus: Stimulus, crop: Crop, sizes: dict[str, Size], rng: np.random.Generator) -> Arrays:
        configs = filter(None, (self.config, self.teacher_config))
        image = load_image(stimulus.path, max(config.get_input_size(stimulus.size) for config in configs))
        if self.is_augmented and rng.random() < GRAYSCALE_PROBABILITY:
            image = image.convert("L").convert("RGB")
        arrays = {name: crop.transform_image(image, size)[None] for name, size in sizes.items() if name != "pair"}
        if "pair" in sizes:
            pair_crop = replace(Crop.sample_random(SHIFTED_CROP_SCALE, False, rng), is_mirrored=crop.is_mirrored)
            arrays |= _create_shifted_pair(image, pair_crop, sizes["pair"], rng)
        return arrays

    def _load_fixations(self, stimulus: Stimulus, crop: Crop, grid: Size, rng: np.random.Generator) -> list[Arrays]:
        scanpaths = _crop_scanpaths(stimulus, crop, grid)
        shuffled = [scanpaths[index] for index in rng.permutation(len(scanpaths))]
        halves = [(shuffled[::2], shuffled[1::2]), (shuffled[1::2], shuffled[::2])][: 1 if self.is_training else 2]
        return [_create_fixation_targets(*half, crop, grid, self.is_training, rng) for half in halves if half[0]]

    def load_batch(self, plan: BatchPlan, step: int = 0) -> dict[str, Tensor]:
        """Return this process's tensors, concatenated on their first axis, or no tensors if it has no images."""

        def get_input_size(config: GazeConfig, crop_scale: float = plan.crop_scale) -> Size:
            # A crop has fewer patches, so its content has the scale that it has in prediction.
            cells = max(4, round(config.cells * crop_scale**2))
            return replace(config, cells=cells).get_input_size((plan.aspect_ratio, 1))

        size = get_input_size(self.config)
        grid = size[0] // self.config.patch * UPSAMPLING, size[1] // self.config.patch * UPSAMPLING
        sizes = {"pixels": size} | (
            {"teacher_pixels": get_input_size(self.teacher_config)} if self.teacher_config else {}
        )
        parts: list[Arrays] = []
        indexed = list(enumerate(plan.stimuli))[self.context.process_slice if self.is_training else slice(None)]
        for image_index, (batch_index, stimulus) in enumerate(indexed):
            rng = np.random.default_rng([self.context.seed, step, batch_index])
            settings = self.context.datasets[stimulus.dataset]
            crop = Crop.sample_random(plan.crop_scale, self.is_augmented and settings.mirror, rng)
            weights = self.config.get_interval_weights(settings.seconds)
            sigma = TRAINING_SIGMA if self.is_training else VALIDATION_SIGMA
            parts += [{"frames": np.array([crop.frame])}, _create_density_target(stimulus, crop, grid, sigma, weights)]
            if self.has_pixels:
                has_pair = self.has_shifted_pairs and batch_index < SHIFTED_FRACTION * len(plan.stimuli)
                pair_sizes = {"pair": get_input_size(self.config, SHIFTED_CROP_SCALE)} if has_pair else {}
                parts.append(self._load_pixels(stimulus, crop, sizes | pair_sizes, rng))
            targets = self._load_fixations(stimulus, crop, grid, rng) if self.has_fixations else []
            fixation_count = sum(len(target["history"]) for target in targets)
            if fixation_count:
                parts += [*targets, {"image_indices": np.full(fixation_count, image_index)}]
                parts.append({"fixation_weights": np.full(fixation_count, 1 / fixation_count)})
        if parts:
            parts.append({"extent": plan.crop_scale * np.array(grid) / np.sqrt(np.prod(grid))})
        arrays = {
            name: [part[name] for part in parts if name in part] for name in {name for part in parts for name in part}
        }
        tensors = {name: torch.from_numpy(np.concatenate(values)) for name, values in arrays.items()}
        return {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}
