"""The public function for k-fold cross-validation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fixpredict.core.parallel import get_thread_count
from fixpredict.errors import UsageError
from fixpredict.evaluation.evaluator import Evaluation, evaluate_folds
from fixpredict.messages import log_info
from fixpredict.training.plan import TrainingRequest, check_checkpoint_output
from fixpredict.training.sources import DatasetSources, load_sources
from fixpredict.training.splits import iterate_folds


def cross_validate(
    datasets: DatasetSources,
    fold_count: int,
    output_path: str | Path = "model.safetensors",
    *,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    force: bool = False,
    reader_options: Mapping[str, Any] | None = None,
    **training_arguments: Any,
) -> Evaluation:
    """Train one checkpoint per fold, and score each image with the checkpoint that held it out.

    With `initial_model`, the result also has that model's row, and its `differences` hold the paired gain over it.

    Args:
        datasets: Datasets or their directories, whose `train` and `val` splits are divided into folds.
        fold_count: The number of folds, at least 2.
        output_path: Fold N is written to this path with "-foldN" appended to its stem.
        training_arguments: `model`, `initial_model`, `teacher`, `recipe` and `settings`. These and the remaining
            arguments are those of `train_model`.
    """
    if fold_count < 2:
        raise UsageError(f"`fold_count` must be at least 2, got {fold_count}")
    request, output_path = TrainingRequest(seed=seed, **training_arguments), Path(output_path)
    request, datasets = load_sources(datasets, request, reader_options or {})
    plans, test_stimuli = {}, {}
    for number, (train, val, test) in enumerate(iterate_folds(datasets, fold_count, seed), 1):
        path = output_path.with_stem(f"{output_path.stem}-fold{number}")
        plans[path], test_stimuli[path] = request.create_plan(train, val), test
        check_checkpoint_output(plans[path], datasets, path, force)
    from fixpredict.training.execution import execute_plan  # imports torch

    for number, (path, plan) in enumerate(plans.items(), 1):
        log_info(f"Fold {number} of {fold_count}")
        execute_plan(plan, path, device, get_thread_count(threads))
    log_info("Scoring each fold on its held-out images")
    dataset_name = "+".join(dataset.name for dataset in datasets)
    return evaluate_folds(
        test_stimuli,
        name=output_path.stem,
        dataset_name=dataset_name,
        initial_model=request.initial_model,
        device=device,
        threads=threads,
        seed=seed,
    )
