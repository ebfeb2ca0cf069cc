// What CuPy's reduction kernels use of CUB. As there, only thread 0 gets the result.
#pragma once

namespace cub {
template <typename T, int THREADS>
struct BlockReduce {
    struct TempStorage {
        alignas(T) char bytes[THREADS * sizeof(T)];
    };
    T* partial;
    explicit BlockReduce(TempStorage& storage) : partial(reinterpret_cast<T*>(storage.bytes)) {}

    template <int ITEMS, typename Combine>
    T Reduce(T (&items)[ITEMS], Combine combine) {
        T total = items[0];
        for (int item = 1; item < ITEMS; ++item) total = combine(total, items[item]);
        partial[threadIdx.x] = total;
        __syncthreads();
        if (threadIdx.x == 0)
            for (int thread = 1; thread < THREADS; ++thread) total = combine(total, partial[thread]);
        return total;
    }
};
}  // namespace cub
