"""The speed and memory benchmark. Run it on an idle machine."""

import argparse
import os
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks import predicting, recordings, videos
from benchmarks.measuring import measure_reference_f, measure_reference_s
from fixpredict import list_models
from fixpredict.models.registry import VIDEO_MODEL

SECTIONS = {
    "single": predicting.benchmark_single_image,
    "directory": predicting.benchmark_directory,
    "api": predicting.benchmark_python_api,
    "observers": predicting.benchmark_observers,
    "memory": predicting.benchmark_memory,
    "sharing": predicting.benchmark_shared_convolutions,
    "video": videos.benchmark_videos,
    "metrics": recordings.benchmark_metrics,
    "table": recordings.benchmark_table,
    "training": recordings.benchmark_training,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
image_models = [name for name in list_models() if name != VIDEO_MODEL]
parser.add_argument("--models", nargs="+", choices=image_models, default=image_models, help="for the first four")
parser.add_argument("--device", default="cpu", choices=["cpu", "cuda", "mps"], help="for the directory section")
parser.add_argument("--images", type=int, default=1000, help="the size of the large directory and dataset")
parser.add_argument("--dataset", type=lambda path: Path(path).resolve(), help="real recordings, such as MIT1003")
options = parser.parse_args()

# Without cached bytecode, import times would include compilation, which inflates S.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
print(f"F = {measure_reference_f():.3f} s, S = {measure_reference_s():.2f} s", flush=True)
with tempfile.TemporaryDirectory() as directory, chdir(directory):
    for name in options.only:
        SECTIONS[name](options)
