// What CuPy's reduction kernels use of CUB: each thread loads a run of a tile.
#pragma once

namespace cub {
enum BlockLoadAlgorithm { BLOCK_LOAD_DIRECT };

template <typename T, int THREADS, int ITEMS, BlockLoadAlgorithm>
struct BlockLoad {
    struct TempStorage {};
    explicit BlockLoad(TempStorage&) {}

    template <typename Source>
    void Load(const Source* tile, T (&items)[ITEMS], int size, T beyond) {
        for (int item = 0, at = threadIdx.x * ITEMS; item < ITEMS; ++item, ++at)
            items[item] = at < size ? T(tile[at]) : beyond;
    }
};
}  // namespace cub
