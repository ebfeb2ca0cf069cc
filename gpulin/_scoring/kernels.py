"""The Numba kernel for sparse rows times sparse weights."""

from numpy import ndarray

from gpulin._jit.compiler import kernel

Csr = tuple[ndarray, ...]


@kernel
def product_with_sparse(csr: Csr, dense: ndarray, rest: Csr, out: ndarray) -> None:
    """The first features' weights are the rows of `dense`, and the others' those of `rest`."""
    (data, indices, indptr), (weights, outputs, starts) = csr, rest
    for row in range(len(out)):
        scores = out[row]
        for output in range(len(scores)):
            scores[output] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            value, feature = data[entry], indices[entry]
            if feature < len(dense):
                own = dense[feature]
                for output in range(len(scores)):
                    scores[output] += value * own[output]
            else:
                for place in range(starts[feature - len(dense)], starts[feature - len(dense) + 1]):
                    scores[outputs[place]] += value * weights[place]
