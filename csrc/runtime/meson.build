plain_sources += files('dispatch.c', 'format.c', 'memory.c', 'parts.c', 'pool.c', 'status.c')
plain_sources += files(f'platform/@platform@.c')
if platform == 'posix'
  plain_sources += files('platform/affinity.c', 'platform/quotas.c')
endif
