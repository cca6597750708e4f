plain_sources += files('groups.c', 'kmeans.c', 'ward.c')
kernel_sources += files('nearest.c')
