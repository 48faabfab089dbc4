"""Runs a training plan: its teacher, its stages, and the comparison with the initial weights."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import torch

from fixpredict.errors import InputError
from fixpredict.io.files import compute_fingerprint, get_cache_directory, write_bytes
from fixpredict.messages import format_count, log_info
from fixpredict.models.checkpoint import Checkpoint, encode_checkpoint
from fixpredict.models.loading import load_network
from fixpredict.models.network import Network
from fixpredict.models.objective import TrainingContext
from fixpredict.runtime.devices import select_device
from fixpredict.training.distributed import broadcast_value, get_process_slice, get_rank, join_process_group
from fixpredict.training.loop import StageRunner, validate_objective
from fixpredict.training.plan import TrainingPlan
from fixpredict.training.provenance import create_provenance
from fixpredict.training.recipes import RecipeFile

METRIC_TOLERANCE = 1e-6


def _train_teacher(plan: TrainingPlan, recipe_file: RecipeFile, device_name: str, thread_count: int) -> Checkpoint:
    """Return the checkpoint of `recipe_file`, which is trained once and kept in the cache."""
    plan = replace(plan, recipe_file=recipe_file, initial=None, teacher=None)
    path = get_cache_directory("runs") / f"teacher-{plan.signature}.safetensors"
    with suppress(InputError):
        return Checkpoint.from_file(path)
    log_info("Training the teacher")
    execute_plan(plan, path, device_name, thread_count)
    return Checkpoint.from_file(path)


def _create_initial_network(plan: TrainingPlan) -> Network:
    torch.manual_seed(plan.seed)
    network = plan.recipe_file.config.build_network()
    if plan.initial:
        network.load_state_dict(load_network(plan.initial).state_dict(), strict=False)  # New calibrations are missing.
    else:
        network.load_pretrained_backbone()
    return network


def _validate_initial_weights(plan: TrainingPlan, context: TrainingContext) -> dict[str, float]:
    assert plan.initial
    network = load_network(plan.initial).to(context.device)
    objective = next(plan.recipe_file.recipe.create_objectives(network, context), None)
    return validate_objective(objective) if objective else {}


def _is_improvement(before: dict[str, float], after: dict[str, float]) -> bool:
    """Return whether some validation metric rose and none fell."""
    for name in after:
        log_info(f"{name}: val score before {before[name]:.4f}, after {after[name]:.4f}")
    changes = [after[name] - before[name] for name in after]
    return bool(changes) and min(changes) >= -METRIC_TOLERANCE and max(changes) > METRIC_TOLERANCE


def execute_plan(plan: TrainingPlan, output_path: Path, device_name: str, thread_count: int) -> None:
    """Train `plan`, resuming from the cache, and write its checkpoint to `output_path`."""
    device, signature = join_process_group(select_device(device_name)), plan.signature
    torch.set_num_threads(thread_count)
    torch.backends.cuda.enable_cudnn_sdp(False)  # It compiles a kernel for every input size.
    if isinstance(plan.teacher, RecipeFile):
        plan = replace(plan, teacher=_train_teacher(plan, plan.teacher, device_name, thread_count))
    train_count = format_count(len(plan.train), plan.train[0].noun)
    log_info(f"Training on {train_count} and validating on {len(plan.val):,} ({device})")
    teacher = load_network(plan.teacher).to(device) if isinstance(plan.teacher, Checkpoint) else None
    context = TrainingContext(
        plan.train,
        plan.val,
        plan.datasets,
        device,
        plan.seed,
        bool(plan.initial),
        teacher,
        thread_count,
        get_process_slice(),
    )
    initial_metrics = _validate_initial_weights(plan, context) if plan.initial else {}
    network, stages, metrics = _create_initial_network(plan).to(device), {}, {}
    for objective in plan.recipe_file.recipe.create_objectives(network, context):
        state_path = get_cache_directory("runs") / f"{compute_fingerprint(signature, objective.name)}.pt"
        result = StageRunner(objective, context, state_path).run_stage()
        stages[objective.name], metrics = asdict(result), result.best_metrics
    if get_rank() == 0:
        if (initial := plan.initial) and not _is_improvement(initial_metrics, metrics):
            log_info("Training lowered a validation score or raised none, so the initial weights are written unchanged")
            config, tensors = initial.config, initial.read_tensors()
            provenance = {key: getattr(initial, key) for key in ("training", "image_hashes", "validation_hashes")}
        else:
            config, tensors = network.config, network.export_tensors()
            provenance = create_provenance(plan, stages, thread_count)
        write_bytes(output_path, encode_checkpoint(config, tensors, run_signature=signature, **provenance))
        log_info(f"Wrote {output_path}")
    broadcast_value(None)  # Other processes wait for the file.
