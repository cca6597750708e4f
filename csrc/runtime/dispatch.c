#include "runtime/dispatch.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "runtime/platform.h"
#include "runtime/status.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

/* A build may leave out any back end. */
#define RUN_TIME_CHECK __attribute__((unused)) static bool

RUN_TIME_CHECK runs_generic(void) { return true; }
#if defined(__x86_64__)
/* The builtin also checks that the operating system saves the registers. */
RUN_TIME_CHECK runs_avx2(void) {
    __builtin_cpu_init(); /* a constructor may call before that of the compiler's library has run */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
RUN_TIME_CHECK runs_avx512(void) { return runs_avx2() && __builtin_cpu_supports("avx512f"); }
RUN_TIME_CHECK runs_avx512_bw(void) { return runs_avx512() && __builtin_cpu_supports("avx512bw"); }
RUN_TIME_CHECK runs_avx512_vnni(void) {
    return runs_avx512_bw() && __builtin_cpu_supports("avx512vnni");
}
#elif defined(__aarch64__)
RUN_TIME_CHECK runs_neon(void) { return true; }
RUN_TIME_CHECK runs_neon_dotprod(void) {
#if defined(__linux__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined(__ARM_FEATURE_DOTPROD)
    return true;
#else
    return false;
#endif
}
#endif

#define DESCRIBE(isa, prefix) {#isa, prefix##isa},
static const struct {
    const char *name;
    bool (*runs_here)(void);
} backends[] = {ELMARK_EACH_BACKEND(DESCRIBE, runs_)};
enum { N_BACKENDS = sizeof backends / sizeof *backends, NONE = -1 };

static atomic_int selected = NONE;

/* The back end of that name, or the best one for NULL. */
static int find(const char *name) {
    for (int i = N_BACKENDS - 1; i >= 0; i--)
        if (backends[i].runs_here() && (!name || strcmp(name, backends[i].name) == 0))
            return i;
    return NONE;
}

int elmark_backend_index(void) {
    if (selected == NONE) {
        int forced = find(elmark_os_setting("ELMARK_BACKEND")), expected = NONE;
        atomic_compare_exchange_strong(&selected, &expected, forced == NONE ? find(NULL) : forced);
    }
    return selected;
}

const char *elmark_backend(void) { return backends[elmark_backend_index()].name; }

bool elmark_has_spare_adders(void) {
#if defined(__x86_64__)
    /* Zen 5 is the first of AMD's with this instruction, and older compilers lack its name. */
    return runs_avx512() && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
#else
    return false;
#endif
}

#define DESCRIBE_DOT(dot, isa, prefix) {#isa, prefix##dot},
int elmark_dot_index(void) {
    static const struct {
        const char *backend;
        bool (*runs_here)(void);
    } dots[] = {ELMARK_EACH_DOT(DESCRIBE_DOT, runs_)};
    int i = sizeof dots / sizeof *dots - 1;
    while (i > NONE && !(strcmp(dots[i].backend, elmark_backend()) == 0 && dots[i].runs_here()))
        i--;
    return i;
}

int elmark_set_backend(const char *name) {
    int index = find(name);
    if (index == NONE)
        return elmark_fail(ELMARK_INVALID,
                           "back end '%s' does not run here; the best that does is '%s'", name,
                           backends[find(NULL)].name);
    selected = index;
    return ELMARK_OK;
}
