#include "hmm/durations/segments.h"
#include "hmm/model.h"

elmark_part elmark_part_durations(void) {
    static const durations_part part = {elmark_segments_create, elmark_check_segment_job,
                                        elmark_run_segments};
    return (elmark_part){ROLE_DURATIONS, ELMARK_FLOAT64, &part};
}
