"""The training stages of `gaze` and `gaze-fast`. They share one loss and differ in the parameters that they train."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from timm.optim import param_groups_layer_decay
from torch import Tensor
from torch.nn import functional as F

from fixpredict.errors import InputError
from fixpredict.messages import log_info
from fixpredict.models.gaze import losses
from fixpredict.models.gaze.batching import BatchPlan, plan_training_batches, plan_validation_batches
from fixpredict.models.gaze.calibration import PARAMETER_COUNT, SCANPATH_PARAMETER_COUNT, Calibration
from fixpredict.models.gaze.config import GazeRecipe
from fixpredict.models.gaze.network import Gaze, mix_intervals
from fixpredict.models.gaze.samples import SHIFTED_FRACTION, SampleLoader
from fixpredict.models.objective import Objective, TrainingContext

CALIBRATION_STAGE, HEADS_STAGE, ENCODER_STAGE, SCANPATH_STAGE = "calibration", "heads", "encoder", "next fixation"
LAYER_DECAY = 0.85
WEIGHT_DECAY = 0.05
# Calibrations learn much faster than the network, so that they absorb what is constant within a dataset.
CALIBRATION_RATE, CALIBRATION_STAGE_RATE = 0.01, 0.1
CENTER_BIAS_PENALTY = 0.05  # leaves the centre bias that the image's content explains to the network
DURATION_WEIGHT = 0.5

type Batch = dict[str, Tensor]


class GazeObjective(Objective):
    metric_unit = "bits per fixation over a uniform map"
    averaging_fraction = 0.15

    def __init__(self, name: str, epochs: float, network: Gaze, recipe: GazeRecipe, context: TrainingContext) -> None:
        self.name, self.network, self.recipe, self.context = name, network.eval(), recipe, context
        heads = torch.nn.ModuleList([network.density, network.next_fixation])
        self.module = {HEADS_STAGE: heads, ENCODER_STAGE: network, SCANPATH_STAGE: network.next_fixation}.get(
            name, network.calibrations
        )
        # On a CPU the encoder dominates the cost, so stages that do not train it reuse its output for whole images.
        self.caches_features = name != ENCODER_STAGE and context.device.type == "cpu"
        self.scanpath_weight = recipe.scanpath_weight if name in (HEADS_STAGE, ENCODER_STAGE) else 1.0
        self.teacher: Any = context.teacher if name in (HEADS_STAGE, ENCODER_STAGE) else None
        stimuli = [stimulus for stimulus in context.train if stimulus.sequences or name != SCANPATH_STAGE]
        # A crop omits the saccades that leave it, so the next-fixation head's own stage has whole images.
        max_crop = 0 if self.caches_features or name == SCANPATH_STAGE else recipe.crop
        self.plans = plan_training_batches(stimuli, epochs, recipe.batch, max_crop, context) if stimuli else []
        self.step_count = len(self.plans)
        self.validation_interval = math.ceil(self.step_count / (recipe.validations if name != CALIBRATION_STAGE else 1))
        self.loader = SampleLoader(
            network.config,
            context,
            is_training=True,
            is_augmented=not self.caches_features,
            has_pixels=not self.caches_features or bool(self.teacher),
            has_fixations=self.scanpath_weight > 0,
            has_shifted_pairs=name == ENCODER_STAGE and recipe.consistency_weight > 0,
            teacher_config=self.teacher.config if self.teacher else None,
        )
        self.optimizer = torch.optim.AdamW(self._create_parameter_groups(), weight_decay=WEIGHT_DECAY, fused=True)
        trained = set(self.get_parameters())
        for parameter in network.parameters():
            parameter.requires_grad_(parameter in trained)
        if network.config.is_transformer and context.device.type == "cpu":
            # On a CPU the fused kernel's backward pass takes twice as long as plain matrix products.
            for block in network.encoder.backbone.blocks:
                block.attn.fused_attn = False

    def _create_parameter_groups(self) -> list[dict[str, Any]]:
        network, recipe, backbone = self.network, self.recipe, self.network.get_backbone()
        excluded = {*backbone.parameters(), *network.calibrations}
        calibration_rate = CALIBRATION_STAGE_RATE if self.name == CALIBRATION_STAGE else CALIBRATION_RATE
        groups = [
            {"params": list(network.calibrations), "lr": calibration_rate, "weight_decay": 0},
            {
                "params": [parameter for parameter in self.module.parameters() if parameter not in excluded],
                "lr": recipe.scanpath_rate if self.name == SCANPATH_STAGE else recipe.head_rate,
            },
        ]
        if self.name == ENCODER_STAGE:
            frozen = network.get_frozen_tensors()
            for parameter in backbone.parameters():
                parameter.requires_grad_(parameter not in frozen)
            layer_decay = LAYER_DECAY if network.config.is_transformer else 1.0
            layers = param_groups_layer_decay(backbone, WEIGHT_DECAY, layer_decay=layer_decay)
            top_scale = max((layer["lr_scale"] for layer in layers), default=1)
            groups += [layer | {"lr": recipe.backbone_rate * layer["lr_scale"] / top_scale} for layer in layers]
        return groups

    @cached_property
    def _encoder_digest(self) -> str:
        digest = hashlib.sha256()
        for tensor in self.network.encoder.state_dict().values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()

    def _encode_batch(self, plan: BatchPlan, batch: Batch) -> list[Tensor]:
        if not self.caches_features:
            with self.context.enable_autocast():
                return self.network.encoder(batch["pixels"])
        loader, outputs = SampleLoader(self.network.config, self.context, has_fixations=False), []
        for stimulus in plan.stimuli:
            single = BatchPlan((stimulus,), plan.aspect_ratio)

            def encode_image(single: BatchPlan = single) -> list[Tensor]:
                with self.context.enable_autocast():
                    return [output.half() for output in self.network.encoder(loader.load_batch(single)["pixels"])]

            key = self._encoder_digest, self.network.config.get_input_size((plan.aspect_ratio, 1))
            outputs.append(self.context.get_cached_tensors(stimulus, key, encode_image))
        return [torch.cat(parts).float() for parts in zip(*outputs, strict=True)]

    def _get_calibration_parameters(self, dataset_name: str) -> Tensor:
        """Return the dataset's parameters. Those that it is the reference for are 0, even if fitted before."""
        settings = self.context.datasets[dataset_name]
        parameters = None if settings.reference else self.network.get_calibration_parameters(dataset_name)
        if parameters is None:
            return torch.zeros(PARAMETER_COUNT, device=self.context.device)
        if settings.reference_scanpaths:
            return F.pad(parameters[:-SCANPATH_PARAMETER_COUNT], (0, SCANPATH_PARAMETER_COUNT))
        return parameters

    def _predict_batch(self, plan: BatchPlan, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Calibration]:
        """Return the neutral densities, the calibrated densities, the content and the calibration of each image."""
        features, summary = self._encode_batch(plan, batch)
        with self.context.enable_autocast():
            neutral, content = self.network.decode_features(features, summary, batch["frames"])
        parameters = torch.stack([self._get_calibration_parameters(stimulus.dataset) for stimulus in plan.stimuli])
        calibration = Calibration.from_parameters(parameters, batch["frames"])
        transformed = calibration.transform_densities(neutral, batch["frames"])
        densities = torch.where(parameters.any(1)[:, None, None, None], transformed, neutral)
        return neutral, densities, content.float(), calibration

    def _score_fixations(self, batch: Batch, densities: Tensor, content: Tensor, calibration: Calibration) -> Any:
        # The density must remain that of all fixations, so fixation order trains only the features.
        log_density = mix_intervals(densities.detach(), self.network.reference_weights)
        # The offset is in the crop's unit, and the positions are in the whole image's.
        calibration = calibration._replace(offset=calibration.offset * batch["extent"].prod().sqrt())
        inputs = (batch[name] for name in ("extent", "history", "candidates", "image_indices"))
        scores, mixtures = self.network.next_fixation(log_density, content, *inputs, calibration)
        return losses.compute_fixation_log_likelihoods(scores, mixtures, batch["log_weights"], batch["log_durations"])

    def _compute_distillation_loss(self, batch: Batch, neutral: Tensor) -> Tensor:
        with torch.no_grad(), self.context.enable_autocast():
            targets, _ = self.teacher.density(*self.teacher.encoder(batch["teacher_pixels"]), batch["frames"])
        if targets.shape[1] > neutral.shape[1]:
            targets = mix_intervals(targets, self.teacher.reference_weights).exp()[:, None]
        weights = self.network.config.get_interval_weights(losses.DISTILLATION_SECONDS) + 0.1
        weights = torch.from_numpy(weights / weights.sum()).to(neutral.device, non_blocking=True)
        return losses.compute_distillation_loss(neutral, targets, weights).sum()

    def _compute_consistency_loss(self, batch: Batch) -> Tensor:
        self.network.eval()  # Dropout would add differences that the shift does not cause.
        with self.context.enable_autocast():
            densities, _ = self.network.density(*self.network.encoder(batch["pair_pixels"]), batch["pair_frames"])
        log_densities = mix_intervals(densities, self.network.reference_weights)
        return losses.compute_consistency_loss(log_densities, batch["pair_shift"]).sum()

    def load_batch(self, step: int) -> tuple[int, Batch] | None:
        tensors = self.loader.load_batch(self.plans[step], step)
        return (step, tensors) if tensors else None

    def compute_losses(self, batch: tuple[int, Batch]) -> Iterator[Tensor]:
        recipe, plan, tensors = self.recipe, self.plans[batch[0]], self.context.move_to_device(batch[1])
        plan = BatchPlan(plan.stimuli[self.context.process_slice], plan.aspect_ratio)
        neutral, densities, content, calibration = self._predict_batch(plan, tensors)
        loss = losses.compute_density_loss(densities, tensors["target"], tensors["has_onsets"]).sum()
        if self.teacher:
            loss = loss.lerp(self._compute_distillation_loss(tensors, neutral), recipe.teacher_share)
        if not self.context.is_fine_tuning:
            loss = loss + CENTER_BIAS_PENALTY * calibration.center_bias.square().sum()
        if "history" in tensors:
            position, duration = self._score_fixations(tensors, densities, content, calibration)
            loss = loss - self.scanpath_weight * (position + DURATION_WEIGHT * duration) @ tensors["fixation_weights"]
        if loss.requires_grad:
            yield loss / recipe.batch
        if "pair_pixels" in tensors:
            pair_count = math.ceil(SHIFTED_FRACTION * recipe.batch)
            yield recipe.consistency_weight * self._compute_consistency_loss(tensors) / pair_count

    @cached_property
    def _validation_batches(self) -> list[tuple[BatchPlan, Batch]]:
        loader = SampleLoader(self.network.config, self.context, has_pixels=not self.caches_features)
        plans = plan_validation_batches(self.context.val, self.network.config, self.recipe.validation_images)
        batches = self.context.load_batches(lambda index: loader.load_batch(plans[index]), range(len(plans)))
        return [(plan, self.context.move_to_device(batch)) for plan, batch in zip(plans, batches, strict=True)]

    def compute_validation_metrics(self) -> dict[str, float]:
        """Return the gains of the density and of the next fixation, averaged over images and then over datasets."""
        gains: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for plan, batch in self._validation_batches:
            _, densities, content, calibration = self._predict_batch(plan, batch)
            log_likelihoods = losses.compute_marginal_log_likelihood(densities, batch["target"])
            per_image = {"density": log_likelihoods + math.log(densities[0, 0].numel())}
            if "history" in batch:
                position = self._score_fixations(batch, densities, content, calibration)[0] * batch["fixation_weights"]
                per_image["next fixation"] = torch.zeros_like(log_likelihoods).index_add(
                    0, batch["image_indices"], position
                )
            for metric, values in per_image.items():
                for stimulus, value in zip(plan.stimuli, values.tolist(), strict=True):
                    if metric == "density" or stimulus.sequences:
                        gains[metric][stimulus.dataset].append(value / math.log(2))
        means = {metric: {name: np.mean(values) for name, values in row.items()} for metric, row in gains.items()}
        for metric, row in means.items() if len(self.context.datasets) > 1 else ():
            values_text = ", ".join(f"{name} {value:.3f}" for name, value in sorted(row.items()))
            log_info(f"{self.name}: val {metric} by dataset: {values_text}")
        return {metric: float(np.mean(list(row.values()))) for metric, row in means.items()}


def _check_stages(recipe: GazeRecipe, context: TrainingContext) -> None:
    """Refuse a run from the pretrained backbone that would leave a head untrained."""
    if not all(any(stimulus.sequences for stimulus in part) for part in (context.train, context.val)):
        raise InputError(
            f"{context.train[0].dataset}: has only pooled fixations, and this model learns their order; "
            "pass `initial_model=gaze` or `model=mrcnn`, or add a dataset with scanpaths"
        )
    if not recipe.epochs + recipe.head_epochs:
        raise InputError("epochs=0 and head_epochs=0 would leave the density untrained; raise one in `settings`")
    if not recipe.scanpath_epochs + recipe.scanpath_weight:
        raise InputError(
            "scanpath_epochs=0 and scanpath_weight=0 leave the next-fixation head untrained; raise one in `settings`"
        )


def create_objectives(network: Gaze, recipe: GazeRecipe, context: TrainingContext) -> Iterator[Objective]:
    if not context.is_fine_tuning:
        _check_stages(recipe, context)
    stages = {
        CALIBRATION_STAGE: recipe.calibration_epochs,
        HEADS_STAGE: recipe.head_epochs,
        ENCODER_STAGE: recipe.epochs,
        SCANPATH_STAGE: recipe.scanpath_epochs,
    }
    is_trained = context.is_fine_tuning
    for name, epochs in stages.items():
        if epochs and (objective := GazeObjective(name, epochs, network, recipe, context)).step_count:
            objective.starts_trained = is_trained and (context.is_fine_tuning or recipe.scanpath_weight > 0)
            is_trained = is_trained or name != CALIBRATION_STAGE
            yield objective
