#ifndef ELMARK_ELM_H
#define ELMARK_ELM_H

#include "elmark.h"

#pragma GCC visibility push(default)

/* ---- Extreme learning machines ---- */

#pragma GCC visibility pop

#endif
