/* Lets Ctrl-C stop a long call. This is part of the cffi module.
 *
 * Python runs signal handlers on its main thread alone, so no other thread enters it. One that did
 * would wait for the GIL, and at exit be ended while the pool still works from its stack. */
#include <alloca.h> /* cffi 1.17 calls it, and the limited API does not declare it */

#include "elmark_internal.h"

static int check_signals(void); /* in _core/native.py */
static unsigned long main_thread;

static int check_on_main_thread(void) {
    return PyThread_get_thread_ident() == main_thread && check_signals();
}

static void watch_signals(unsigned long thread) {
    main_thread = thread;
    elmark_set_interrupt_check(check_on_main_thread);
}
