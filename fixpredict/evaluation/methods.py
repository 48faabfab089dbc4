"""The methods paragraphs of a report, built from the settings that were used, and their references."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fixpredict import __version__
from fixpredict.core.fixation_detection import DEFAULT_THRESHOLDS, MIN_FIXATION_MS
from fixpredict.core.viewing import FIRST_ONSET_MS, SACCADE_MS
from fixpredict.evaluation.bootstrap import MIN_INTERVAL_IMAGE_COUNT, RESAMPLE_COUNT
from fixpredict.evaluation.scores import HUMAN
from fixpredict.evaluation.settings import CONVENTIONS
from fixpredict.evaluation.video_frames import FRAMES_PER_SECOND, PHASE_STARTS_MS
from fixpredict.inference.aoi_statistics import AOI_OBSERVER_COUNT
from fixpredict.messages import format_count
from fixpredict.metrics.crossed_design import PERMUTATION_COUNT

if TYPE_CHECKING:
    from fixpredict.evaluation.results import Evaluation

# By the text that cites each.
REFERENCES = {
    "Bylinskii et al., 2019": "Bylinskii, Z., Judd, T., Oliva, A., Torralba, A., & Durand, F. (2019). What do "
    "different evaluation metrics tell us about saliency models? IEEE Transactions on Pattern Analysis and Machine "
    "Intelligence, 41(3), 740–757. doi:10.1109/TPAMI.2018.2815601",
    "Cristino et al., 2010": "Cristino, F., Mathôt, S., Theeuwes, J., & Gilchrist, I. D. (2010). ScanMatch: A novel "
    "method for comparing fixation sequences. Behavior Research Methods, 42(3), 692–700.",
    "Dewhurst et al., 2012": "Dewhurst, R., Nyström, M., Jarodzka, H., Foulsham, T., Johansson, R., & Holmqvist, K. "
    "(2012). It depends on how you look at it: Scanpath comparison in multiple dimensions with MultiMatch, a "
    "vector-based approach. Behavior Research Methods, 44(4), 1079–1100. doi:10.3758/s13428-012-0212-2",
    "Kümmerer et al., 2015": "Kümmerer, M., Wallis, T. S. A., & Bethge, M. (2015). Information-theoretic model "
    "comparison unifies saliency metrics. Proceedings of the National Academy of Sciences, 112(52), 16054–16059. "
    "doi:10.1073/pnas.1510393112",
    "Phipson & Smyth, 2010": "Phipson, B., & Smyth, G. K. (2010). Permutation p-values should never be zero: "
    "Calculating exact p-values when permutations are randomly drawn. Statistical Applications in Genetics and "
    "Molecular Biology, 9(1), Article 39. doi:10.2202/1544-6115.1585",
    "Salvucci & Goldberg, 2000": "Salvucci, D. D., & Goldberg, J. H. (2000). Identifying fixations and saccades in "
    "eye-tracking protocols. Proceedings of the 2000 Symposium on Eye Tracking Research & Applications, 71–78. "
    "doi:10.1145/355017.355028",
}
_SIGN_FLIPS = "flipping the sign of each observer's residuals, with the t test's p-value as a lower bound"
_PERMUTATION_SCHEMES = {
    "between observers": "permuting the labels among observers",
    "between images": "permuting the labels among images",
    "within observers": _SIGN_FLIPS,
    "between observers and images": _SIGN_FLIPS,
}
_FIRST_FIXATION_RULES = {
    "auto": "First fixations were tested for a forced starting position, and excluded if the trials shared one.",
    "skip": "Each trial's first fixation was excluded.",
    "keep": "Each trial's first fixation was included.",
}


def _describe_detection(evaluation: Evaluation) -> str:
    if (options := evaluation.reader_options) is None:
        return "Fixations were detected in the raw samples (Salvucci & Goldberg, 2000)."
    detector, threshold = options.get("detector") or "ivt", options.get("detector_threshold")
    name, unit = {"ivt": ("I-VT", "°/s"), "idt": ("I-DT", "°")}[detector]
    adaptation = " or more, depending on the noise" if detector == "idt" and not threshold else ""
    rule = f"{name}, with a threshold of {threshold or DEFAULT_THRESHOLDS[detector]:g}{unit}{adaptation}"
    return (
        f"Fixations of at least {options.get('min_fixation_ms', MIN_FIXATION_MS):g} ms were detected in the raw "
        f"samples ({rule}; Salvucci & Goldberg, 2000)."
    )


def _describe_recordings(evaluation: Evaluation) -> Iterator[str]:
    scanpaths = [scanpath for stimulus in evaluation.stimuli for scanpath in stimulus.sequences]
    observers = format_count(len({scanpath.observer for scanpath in scanpaths}), "observer")
    trials = f" in {format_count(len(scanpaths), 'trial')} of {observers}" if scanpaths else ""
    split = f" of the {evaluation.split} split" if evaluation.split else ""
    yield (
        f"We analysed {format_count(evaluation.fixation_count, 'fixation')}{trials} on "
        f"{format_count(len(evaluation.stimuli), evaluation.noun)}{split} with fixpredict {__version__}."
    )
    if any(scanpath.acquisition and scanpath.acquisition.is_detected for scanpath in scanpaths):
        yield _describe_detection(evaluation)
    if (dataset := evaluation.dataset) and dataset.px_per_degree:
        yield f"One degree of visual angle was {dataset.px_per_degree:.4g} pixels."
    yield "Fixations off the image were excluded."
    if evaluation.reader_options is not None and evaluation.noun == "image":
        yield _FIRST_FIXATION_RULES[evaluation.reader_options.get("first_fixation", "auto")]
    if dataset and dataset.drift_offsets:
        yield "Calibration offsets were estimated under gaze-fast's density, and removed unless negligible."
    if window := evaluation.settings.window:
        yield f"Only fixations that began from {window[0]:g} s to before {window[1]:g} s after image onset were used."
    if evaluation.has_estimated_onsets:
        yield (
            f"Onsets were estimated from durations, assuming a first onset at {FIRST_ONSET_MS:g} ms and "
            f"{SACCADE_MS:g} ms between fixations."
        )
    for reason, count in evaluation.excluded_counts.items():
        if count:
            yield f"We left out {format_count(count, evaluation.noun)} ({reason.replace('_', ' ')})."
    for reason, count in evaluation.overlap_counts.items():
        if count:
            yield f"A model had been {reason.replace('_', ' ')} {count} of the images, so these are not test scores."


def _describe_scores(evaluation: Evaluation) -> Iterator[str]:
    settings, metrics = evaluation.settings, {metric for row in evaluation.rows.values() for metric in row}
    noun = evaluation.noun
    names = [
        name + (f" (checkpoint SHA-256 {source['checkpoint_sha256'][:12]})" if "checkpoint_sha256" in source else "")
        for name, source in evaluation.provenance.items()
    ]
    yield f"We scored {' and '.join([*names, 'a centre bias'])}, which was estimated from the other {noun}s."
    if noun == "video":
        yield (
            f"We scored {FRAMES_PER_SECOND} frames per second against the fixations in progress, and estimated the "
            f"centre bias separately from {', '.join(map(str, PHASE_STARTS_MS))} ms on."
        )
    if evaluation.rows[HUMAN]:
        yield "The gold standard (human) predicted each observer from the others."
    if settings.viewport != "none":
        yield f"Models saw the images through the viewport {settings.viewport}."
    if evaluation.viewing_seconds:
        yield f"The viewing time was taken as {', '.join(f'{value:g}' for value in evaluation.viewing_seconds)} s."
    if "ig" in metrics:
        yield "Information gain is in bits per fixation over the centre bias (Kümmerer et al., 2015)."
    if "cc" in metrics:
        yield (
            f"For the map metrics (Bylinskii et al., 2019), fixations were blurred with σ = {settings.sigma:g} px, "
            f"and {CONVENTIONS[settings.convention]}."
        )
    if "scanmatch" in metrics:
        yield "Scanpaths were compared by ScanMatch (Cristino et al., 2010) and MultiMatch (Dewhurst et al., 2012)."
    if len(evaluation.stimuli) < MIN_INTERVAL_IMAGE_COUNT:
        return
    yield (
        f"The scores' 95% intervals are from {RESAMPLE_COUNT:,} bootstrap samples of the {noun}s, which are paired "
        f"between models (seed {settings.seed})."
    )


def _describe_statistics(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.aois:
        yield (
            "For each trial and area of interest we computed whether it was fixated, the onset of its first fixation, "
            "the dwell time (the sum of fixation durations), the fixation count, the revisits (entries after the "
            "first) and the direct transitions to other areas."
        )
    if evaluation.aois and evaluation.noun == "video":
        yield (
            "Fixations were clipped to each area's time span and tested against its shape in the middle of the clipped "
            "part. An area's share was its fraction of the fixation time in that span."
        )
    if any(
        name != HUMAN and "scanpaths" not in evaluation.provenance[name]
        for row in evaluation.regions.values()
        for name in row
    ):
        yield f"A model's figures are from {AOI_OBSERVER_COUNT:,} sampled scanpaths per {evaluation.noun}."
    if evaluation.aois or evaluation.groups:
        yield (
            "Means over trials have 95% t intervals from a variance that is cluster-robust by observer and, given "
            "five or more images, by image, with Satterthwaite's degrees of freedom."
        )
    if groups := evaluation.groups:
        sizes = (f"{name}: {format_count(entry['observers'], 'observer')}" for name, entry in groups.counts.items())
        yield f"The groups were the values of the column {groups.column} ({'; '.join(sizes)})."
        differences = (value for _, item in groups.list_comparisons() for value in item.differences.values())
        designs = sorted({difference.design for difference in differences if difference.p_value is not None})
        for design in designs:
            yield (
                f"Differences ({design}) were studentized by that variance and tested by {PERMUTATION_COUNT} random "
                f"permutations (Phipson & Smyth, 2010), {_PERMUTATION_SCHEMES[design]}."
            )
        yield (
            "Their intervals use the test's critical value. The p-values are two-sided and not adjusted for multiple "
            "comparisons."
            if designs
            else "The groups were too small for a test."
        )


def describe_methods(evaluation: Evaluation) -> tuple[list[str], list[str]]:
    """Return the methods paragraphs, and the references that they cite."""
    sections = _describe_recordings, _describe_scores, _describe_statistics
    paragraphs = [text for describe in sections if (text := " ".join(describe(evaluation)))]
    return paragraphs, [reference for key, reference in REFERENCES.items() if key in " ".join(paragraphs)]
