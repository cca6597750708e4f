/* Keeps pthread_cancel from ending a thread inside a call, which would leave a lock taken or
 * workers reading its stack. These go around whatever waits or reads a file. */
#ifndef ELMARK_CANCELLATION_H
#define ELMARK_CANCELLATION_H

#include <pthread.h>

static inline int defer_cancellation(void) {
    int previous;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    return previous;
}

static inline void restore_cancellation(int state) { pthread_setcancelstate(state, &state); }

#endif
