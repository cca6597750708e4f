plain_sources += files('hybrid.c')
