#define PART_PRECISION ELMARK_FLOAT64
#include "hmm/parts/recursion_part.h"

elmark_part elmark_part_recursion64(void) {
    return (elmark_part){ROLE_RECURSION, PART_PRECISION, &part};
}
