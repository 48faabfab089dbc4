"""The columns of the fixation table and of each eye tracker's export. A new format is one more entry."""

from dataclasses import dataclass

from fixpredict.core.screen import Coordinates

ROLES = ("image", "observer", "trial", "eye", "index", "x", "y", "duration", "onset", "time")
TRUE_VALUES = frozenset({"1", "1.0", "1,0", "true", "yes", "wahr", "vrai", "verdadero", "vero", "waar"})
IMAGE_COLUMNS = (
    "image|image_name|image_file|stimulus|stimulus_name|stimuli_name|picture|img|media_name|filename"
    "|video|video_name|clip"
)


@dataclass(frozen=True)
class ExportFormat:
    """The columns and units of one table format.

    Attributes:
        columns: Maps a role to its column names, separated by `|`. A final `#` matches any digits. Besides `ROLES`:
            `session` identifies one recording of an observer; `valid` must hold one of `valid_values`;
            rows that share a `fixation_id` are samples of one fixation; `timestamp` increases throughout a session;
            `stimulus_time` restarts with each trial; `start` orders the fixations of a trial, from an unknown origin;
            `sample_time` may be a clock or a duration, and only serves to recognize raw samples.
        required_roles: The roles that identify the format.
        ms_per_unit: Converts `duration` and `onset` to milliseconds.
        has_upward_y: The origin is the bottom left corner.
        has_attributes: Unrecognized columns may hold the experimenter's variables.
        has_stimulus_samples: The export has a row for each sample, so a trial's first row marks stimulus onset.
        is_single_stimulus: A file covers one stimulus unless it has an image column.
    """

    name: str
    coordinates: Coordinates
    columns: dict[str, str]
    valid_values: frozenset[str] = TRUE_VALUES
    required_roles: tuple[str, ...] = ("x", "y")
    ms_per_unit: float = 1
    has_upward_y: bool = False
    has_attributes: bool = True
    has_stimulus_samples: bool = False
    is_single_stimulus: bool = False


def _define_tobii(name: str, coordinates: Coordinates, x: str, columns: dict[str, str]) -> ExportFormat:
    positions = {"x": x, "y": x.replace("X", "Y"), "observer": "Participant name", "session": "Recording name"}
    return ExportFormat(name, coordinates, positions | columns, frozenset({"fixation"}), has_stimulus_samples=True)


def _define_tobii_pro_lab(coordinates: Coordinates, x: str) -> ExportFormat:
    columns = {
        "image": "Presented Media name|Presented Stimulus name",
        "fixation_id": "Eye movement type index",
        "duration": "Gaze event duration|Gaze event duration [ms]|"
        "Eye movement event duration|Eye movement event duration [ms]",
        "valid": "Eye movement type",
        "timestamp": "Recording timestamp|Recording timestamp [ms]|Recording timestamp [μs]|Recording timestamp [us]",
    }
    return _define_tobii("Tobii Pro Lab", coordinates, x, columns)


def _define_tobii_studio(coordinates: Coordinates, x: str) -> ExportFormat:
    columns = {
        "image": IMAGE_COLUMNS,
        "fixation_id": "FixationIndex",
        "duration": "FixationDuration|GazeEventDuration",
        "valid": "GazeEventType",
        "timestamp": "RecordingTimestamp|Timestamp",
    }
    return _define_tobii("Tobii Studio", coordinates, x, columns)


def _define_pupil_cloud(coordinates: Coordinates, unit: str) -> ExportFormat:
    columns = {
        "x": f"fixation x [{unit}]",
        "y": f"fixation y [{unit}]",
        "image": IMAGE_COLUMNS,
        "observer": "recording id",
        "trial": "section id",
        "fixation_id": "fixation id",
        "duration": "duration [ms]",
        "valid": "fixation detected on surface|fixation detected in reference image|fixation status",
    }
    # Without the validity column, the positions are in the scene camera's frame.
    return ExportFormat(
        "Pupil Cloud",
        coordinates,
        columns,
        required_roles=("x", "y", "valid"),
        has_attributes=False,
        is_single_stimulus=True,
    )


FIXATION_TABLE = ExportFormat(
    "fixation table",
    Coordinates.IMAGE_PX,
    {
        "x": "x|x_px",
        "y": "y|y_px",
        "image": IMAGE_COLUMNS,
        "observer": "observer|participant|subject|observer_id|participant_id|subject_id",
        "trial": "trial|trial_id|trial_index|trial_number",
        "eye": "eye",
        "index": "index|fixation_index",
        "duration": "duration_ms|duration",
        "onset": "onset_ms",
        "start": "timestamp|timestamp_ms",
        "sample_time": "time|time_ms|time_s|t",
        "synthetic": "synthetic",
    },
    is_single_stimulus=True,
)

GAZEPOINT = ExportFormat(
    "Gazepoint",
    Coordinates.SCREEN_FRACTION,
    {
        "x": "FPOGX",
        "y": "FPOGY",
        "image": IMAGE_COLUMNS,
        "fixation_id": "FPOGID|FPOGS",
        "duration": "FPOGD",
        "onset": "FPOGS",
        "valid": "FPOGV",
        "timestamp": "TIMETICK(f=#|TIME_TICK",
        "stimulus_time": "TIME(#",
    },
    ms_per_unit=1000,
    has_attributes=False,
)

EXPORT_FORMATS = (
    ExportFormat(
        "EyeLink Data Viewer",
        Coordinates.SCREEN_PX,
        {
            "x": "CURRENT_FIX_X",
            "y": "CURRENT_FIX_Y",
            "image": IMAGE_COLUMNS,
            "observer": "RECORDING_SESSION_LABEL",
            "trial": "TRIAL_INDEX|TRIAL_LABEL",
            "eye": "EYE_USED|EYE_TRACKED",
            "index": "CURRENT_FIX_INDEX",
            "duration": "CURRENT_FIX_DURATION",
            # Measured from the start of the trial's recording, which usually precedes stimulus onset.
            "start": "CURRENT_FIX_START",
        },
    ),
    _define_tobii_pro_lab(Coordinates.IMAGE_FRACTION, "Fixation point X (MCSnorm)"),
    _define_tobii_pro_lab(Coordinates.SCREEN_PX, "Fixation point X|Fixation point X [DACS px]"),
    _define_tobii_studio(Coordinates.IMAGE_PX, "MappedFixationPointX|FixationPointX (MCSpx)"),
    _define_tobii_studio(Coordinates.SCREEN_PX, "FixationPointX (ADCSpx)"),
    ExportFormat(
        "Pupil Core",
        Coordinates.IMAGE_FRACTION,
        {
            "x": "norm_pos_x",
            "y": "norm_pos_y",
            "image": IMAGE_COLUMNS,
            "fixation_id": "fixation_id",
            "duration": "duration",
            "valid": "on_surf",
            "timestamp": "world_timestamp",
        },
        required_roles=("x", "y", "valid"),
        has_upward_y=True,
        has_attributes=False,
        is_single_stimulus=True,
    ),
    _define_pupil_cloud(Coordinates.IMAGE_FRACTION, "normalized"),
    _define_pupil_cloud(Coordinates.IMAGE_PX, "px"),
    GAZEPOINT,
    ExportFormat(
        "SMI BeGaze",
        Coordinates.SCREEN_PX,
        {
            "x": "Fixation Position X [px]|Visual Intake Position X [px]",
            "y": "Fixation Position Y [px]|Visual Intake Position Y [px]",
            "image": IMAGE_COLUMNS,
            "observer": "Participant",
            "trial": "Trial",
            "eye": "Eye L/R",
            "index": "Index",
            "duration": "Event Duration [ms]",
            "onset": "Event Start Trial Time [ms]",
            "valid": "Category",
        },
        frozenset({"fixation", "visual intake"}),
    ),
    FIXATION_TABLE,
)

RAW_SAMPLES_CAUSE = (
    "the rows are raw gaze samples, not fixations; to detect fixations in them, name the time and gaze position "
    "columns with `columns` (time=NAME, x=NAME, y=NAME), or include the fixation ID column in the export"
)
# Exports that cannot be scored: columns that identify one, and the cause. The first match applies.
UNSUPPORTED_EXPORTS = {
    "fixation x [px]|gaze x [px]|norm_pos_x": "a Pupil export in the scene camera's frame, not on a stimulus; "
    "map it to a surface or a reference image in the Pupil software, and export that",
    "Point of Regard Left X [px]|Point of Regard Right X [px]|L POR X [px]|R POR X [px]": "an SMI export of raw "
    "gaze samples; name its columns with `columns` (time=NAME, x=NAME, y=NAME) and pass `coordinates=screen-px`",
    "Location X": "an SMI event export, which does not assign fixations to stimuli; "
    "export BeGaze's Event Statistics table, with Stimulus and Fixation Position X [px]",
}
