plain_sources += files('all.c', 'durations.c', 'recursion32.c', 'recursion64.c')
