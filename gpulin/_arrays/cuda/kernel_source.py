"""CUDA source for a recorded formula.

Race-free: each grid element is read and written by one thread, after any reduction over its row
is complete; shared memory is written before a barrier and read after it; and each block writes
its own partial sums, which a second launch adds up in a fixed order.
"""

from collections.abc import Sequence

from gpulin._arrays.tracing import Trace, Value

BLOCK = 256
WARP = 32
C_TYPES = {"f": "float", "d": "double", "b": "signed char", "?": "bool"}

_PRELUDE = """
typedef {real} real;
typedef long long offset;
__device__ inline real plus(real a, real b) {{ return a + b; }}
// Unlike fmax and fmin, and like NumPy, these pass NaN on.
__device__ inline real larger(real a, real b) {{ return (a > b || a != a) ? a : b; }}
__device__ inline real smaller(real a, real b) {{ return (a < b || a != a) ? a : b; }}
__device__ inline real pick(bool first, real a, real b) {{ return first ? a : b; }}
"""


def finish_source(c_type: str) -> str:
    """One thread block for each sum. It reads `width` neighbouring partial sums of every block."""
    return f"""
extern "C" __global__ void gpulin_finish_sums(
        const double* partials, {c_type}* sums, int blocks, int count, int width) {{
    __shared__ double by_warp[{BLOCK // WARP}];
    double total = 0;
    for (long long i = threadIdx.x; i < (long long)blocks * width; i += blockDim.x)
        total += partials[((i / width) * count + blockIdx.x) * width + i % width];
    for (int step = {WARP // 2}; step > 0; step /= 2)
        total += __shfl_xor_sync(0xffffffffu, total, step);
    if (threadIdx.x % {WARP} == 0) by_warp[threadIdx.x / {WARP}] = total;
    __syncthreads();
    if (threadIdx.x == 0) {{
        for (int warp = 1; warp < blockDim.x / {WARP}; ++warp) total += by_warp[warp];
        sums[blockIdx.x] = total;
    }}
}}
"""


def formula_source(
    name: str,
    real: str,
    parameters: Sequence[str],
    trace: Trace,
    stores: Sequence[tuple[str, Value]],
    summed: Sequence[Value],
) -> str:
    """A kernel whose blocks are `lanes` threads wide, along the grid's columns.

    Without reductions along rows, a thread keeps to one column and `blockIdx.x` picks the strip.
    With them, the lanes of one row (1 or a warp) share all its columns, and sums are totals.
    """
    reductions = [value for value in trace.values if value.reduction]
    element = "\n".join(
        [
            trace.statements([*(value for _, value in stores), *summed]),
            *(f"{target} = {value.name};" for target, value in stores),
            *(f"sum{index} += {value.name};" for index, value in enumerate(summed)),
        ]
    )
    if reductions:
        row = "".join(_reduction(trace, value) for value in reductions)
        row += f"for (offset j = lane; j < columns; j += lanes) {{\n{element}\n}}"
    else:
        row = f"const offset j = column;\nif (j < columns) {{\n{element}\n}}"
    declarations = "".join(f"double sum{index} = 0;\n" for index in range(len(summed)))
    return f"""{_PRELUDE.format(real=real)}
extern "C" __global__ void {name}(
        {", ".join(parameters)}, offset rows, offset columns, int lanes) {{
const int lane = threadIdx.x % lanes, height = {BLOCK} / lanes;
const offset column = (offset)blockIdx.x * lanes + lane;
{declarations}
for (offset i = (offset)blockIdx.y * height + threadIdx.x / lanes; i < rows;
        i += (offset)gridDim.y * height) {{
{row}
}}
{_block_sums(len(summed), by_column=not reductions) if summed else ""}
}}
"""


def _reduction(trace: Trace, value: Value) -> str:
    name, combine = value.name, value.reduction
    # The largest finite negative float32: scores below it are refused long before.
    start = "0" if combine == "plus" else "-3.4e38"
    return f"""real {name} = real({start});
for (offset j = lane; j < columns; j += lanes) {{
{trace.statements(value.inputs)}
{name} = {combine}({name}, {value.code});
}}
for (int step = lanes / 2; step > 0; step /= 2)
    {name} = {combine}({name}, __shfl_xor_sync(0xffffffffu, {name}, step));
"""


def _block_sums(count: int, by_column: bool) -> str:
    stores = "".join(f"shared[{index}][threadIdx.x] = sum{index};\n" for index in range(count))
    step, width, slot = ("lanes", "columns", "column") if by_column else ("1", "1", "0")
    return f"""__shared__ double shared[{count}][{BLOCK}];
{stores}__syncthreads();
// First {WARP} threads take each sum, and then one for each column.
for (int s = threadIdx.x / {WARP}; s < {count}; s += {BLOCK // WARP}) {{
    const int own = threadIdx.x % {WARP};
    for (int t = own + {WARP}; t < {BLOCK}; t += {WARP}) shared[s][own] += shared[s][t];
}}
__syncthreads();
if (threadIdx.x < {step} && {slot} < {width}) {{
    for (int s = 0; s < {count}; ++s) {{
        double total = 0;
        for (int t = threadIdx.x; t < {WARP}; t += {step}) total += shared[s][t];
        partials[((offset)blockIdx.y * {count} + s) * {width} + {slot}] = total;
    }}
}}"""
