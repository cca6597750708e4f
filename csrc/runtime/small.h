/* Meson's `small` option builds for little flash and RAM. Such a library has one recursion, across
 * states, with short tiles and no unrolled loops. */
#ifndef ELMARK_SMALL_H
#define ELMARK_SMALL_H

#ifndef ELMARK_SMALL
#define ELMARK_SMALL 0
#endif

#endif
