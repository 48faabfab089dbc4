"""The public function for HMM augmentation of recorded scanpaths."""

from pathlib import Path
from typing import TextIO

from fixpredict.core.parallel import get_thread_count
from fixpredict.core.scanpath import Scanpath
from fixpredict.datasets.loading import Dataset
from fixpredict.errors import InputError, UsageError
from fixpredict.io.files import check_output, stream_output
from fixpredict.io.fixation_table import FixationWriter, open_table
from fixpredict.messages import format_count, log_info, track_progress

IMAGES_PER_WORKER = 40  # Starting a worker process takes about as long as fitting this many HMMs.


def _write_table(scanpaths_by_image: dict[str, list[Scanpath]], stream: TextIO) -> None:
    scanpaths = [scanpath for values in scanpaths_by_image.values() for scanpath in values]
    writer = FixationWriter(
        stream,
        durations=any(scanpath.duration_ms is not None for scanpath in scanpaths),
        synthetic=True,
        onsets=any(scanpath.onset_ms is not None for scanpath in scanpaths),
        trials=any(scanpath.trial for scanpath in scanpaths),
        attributes=(name for scanpath in scanpaths for name in scanpath.attributes),
    )
    for image_name, values in scanpaths_by_image.items():
        writer.write(image_name, values)


def augment_scanpaths(
    dataset: Dataset,
    output_path: str | Path | TextIO | None = None,
    *,
    split: str | None = None,
    states: int = 10,
    human_share: float = 0.15,
    length: int = 6,
    seed: int = 0,
    threads: int | None = None,
    force: bool = False,
) -> dict[str, list[Scanpath]]:
    """Add synthetic scanpaths to the recorded ones, from a Gaussian hidden Markov model of each image.

    Args:
        dataset: From `load_dataset`.
        output_path: A .csv file or a text stream that receives the result as a fixation table.
        split: Augment only the images of this split.
        states: The number of hidden states of each HMM.
        human_share: The recorded scanpaths' fraction of the result.
        length: The number of fixations of each synthetic scanpath.
        seed: Seeds the fit and the sampling.
        threads: The number of CPU cores to use; all by default.
        force: Replace a file that fixpredict did not write.

    Returns:
        For each image name, its recorded scanpaths followed by those with `synthetic` set.
    """
    from joblib import Parallel, delayed

    from fixpredict.models.hmm_lstm.augmentation import AugmentationSettings, synthesize_scanpaths

    try:
        settings = AugmentationSettings(states, human_share, length, seed)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if isinstance(output_path, str | Path):
        check_output(output_path := Path(output_path), ["csv"], dataset.files, force)
    stimuli = [stimulus for stimulus in dataset.select_split(split) if stimulus.sequences and not stimulus.is_video]
    if not stimuli:
        raise InputError(f"{dataset.name}: has only pooled fixations or videos; use scanpaths on still images")
    jobs = (delayed(synthesize_scanpaths)(item.name, item.size, item.sequences, settings) for item in stimuli)
    worker_count = min(get_thread_count(threads), 1 + len(stimuli) // IMAGES_PER_WORKER)
    synthetic = list(track_progress(Parallel(worker_count, return_as="generator")(jobs), "fitting", len(stimuli)))
    result = {stimulus.name: stimulus.sequences + added for stimulus, added in zip(stimuli, synthetic, strict=True)}
    if isinstance(output_path, Path):
        with stream_output(output_path) as path, open_table(path) as stream:
            _write_table(result, stream)
    elif output_path is not None:
        _write_table(result, output_path)
    synthetic_count = format_count(sum(map(len, synthetic)), "synthetic scanpath")
    log_info(f"Added {synthetic_count} for {format_count(len(stimuli), 'image')}")
    return result
