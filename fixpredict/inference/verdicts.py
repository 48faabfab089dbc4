"""95% intervals and verdicts for the difference between two AOI shares."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fixpredict.core.aoi import Aoi
from fixpredict.core.density import Size
from fixpredict.core.scanpath import Scanpath
from fixpredict.inference.aoi_statistics import Z_95, AoiMetrics
from fixpredict.inference.calibration import get_calibration

# Fitted for gaze models that were not trained on designs, as a user's checkpoint may not be.
DEFAULT_CONSTANTS = {"fixation_count": 250, "sensitivity": 0.016}


def compute_share_margin(share: float, fixation_count: float, sensitivity: float = 0.0) -> float:
    """Return the half-width of a share's 95% interval.

    Args:
        share: The AOI's share of the fixations.
        fixation_count: The size of the sample whose binomial error the interval covers.
        sensitivity: The standard deviation under irrelevant changes of the image, over sqrt(share * (1 - share)).
    """
    adjusted = (share * fixation_count + 1) / (fixation_count + 2)  # Agresti-Caffo; positive width at a share of 0
    return Z_95 * math.sqrt(adjusted * (1 - adjusted) * (1 / fixation_count + sensitivity**2))


def compute_predicted_margins(metrics: Mapping[str, AoiMetrics], checkpoint_hash: str | None) -> dict[str, float]:
    """Return each AOI's margin. Weights without their own constants get DEFAULT_CONSTANTS."""
    constants = get_calibration(checkpoint_hash) or DEFAULT_CONSTANTS
    return {
        name: compute_share_margin(values["share"], constants["fixation_count"], constants["sensitivity"])
        for name, values in metrics.items()
    }


def compute_recorded_margins(scanpaths: Sequence[Scanpath], aois: Sequence[Aoi], size: Size) -> dict[str, float]:
    """Return each AOI's margin, with observers as the sampling unit. It is 1 if there are fewer than two observers."""
    from scipy.special import stdtrit

    scanpaths = [scanpath for scanpath in scanpaths if len(scanpath)]
    names, observers = np.unique([scanpath.observer for scanpath in scanpaths], return_inverse=True)
    if (count := len(names)) < 2:
        return {aoi.name: 1.0 for aoi in aois}
    totals, margins = np.bincount(observers, [len(scanpath) for scanpath in scanpaths]), {}
    for aoi in aois:
        hits = np.bincount(
            observers, [aoi.contains_points(scanpath.x, scanpath.y, size).sum() for scanpath in scanpaths]
        )
        share = hits.sum() / totals.sum()
        # The cluster-robust standard error of a ratio, with the binomial margin as a lower bound.
        error = math.sqrt(((hits - share * totals) ** 2).sum() * count / (count - 1)) / totals.sum()
        margins[aoi.name] = float(max(stdtrit(count - 1, 0.975) * error, compute_share_margin(share, totals.sum())))
    return margins


def compare_shares(baseline: float, baseline_margin: float, share: float, margin: float) -> dict[str, Any]:
    """Return `share_change`, its 95% interval and the `verdict`, which is decided if the interval excludes 0."""
    change, half_width = share - baseline, math.hypot(baseline_margin, margin)
    low, high = round(max(change - half_width, -baseline), 5), round(min(change + half_width, 1 - baseline), 5)
    verdict = "higher" if low > 0 else "lower" if high < 0 else "undecided"
    return {"share_change": round(change, 5), "share_change_interval": [low, high], "verdict": verdict}


def compare_aois(
    baseline: Mapping[str, AoiMetrics],
    baseline_margins: Mapping[str, float],
    metrics: Mapping[str, AoiMetrics],
    margins: Mapping[str, float],
) -> dict[str, dict[str, Any]]:
    """Return `compare_shares` for the AOIs that are on the same screen of both, or on two untiled images."""
    return {
        name: compare_shares(baseline[name]["share"], baseline_margins[name], values["share"], margins[name])
        for name, values in metrics.items()
        if name in margins and name in baseline_margins and baseline[name].get("screen") == values.get("screen")
    }
