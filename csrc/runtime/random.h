#ifndef ELMARK_RANDOM_H
#define ELMARK_RANDOM_H

#include <stdint.h>

/* Number `index` of a series in [0, 1), whoever asks and in any order (SplitMix64's mixing). */
static inline double uniform_at(uint64_t seed, uint64_t index) {
    uint64_t bits = seed;
    for (int round = 0; round < 2; round++) {
        bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
        bits ^= bits >> 31;
        if (round == 0)
            bits += (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (double)(bits >> 11) * 0x1p-53;
}

#endif
