"""From a file to a model and a report. It is all that the command needs beyond public names."""

from gpulin._ahead import compile_kernels
from gpulin._arrays import cuda_versions
from gpulin._diagnostics import check_gpu
from gpulin._jit import available as has_kernels
from gpulin._workflow.description import describe
from gpulin._workflow.evaluation import evaluate
from gpulin._workflow.lists import printable
from gpulin._workflow.options import Evaluation, Prediction, Training
from gpulin._workflow.prediction import Predictor
from gpulin._workflow.reading.options import flag
from gpulin._workflow.tally import RANKS
from gpulin._workflow.training import train
from gpulin.io._read import COLUMN, COLUMNS
from gpulin.io._text_file import is_pipe
