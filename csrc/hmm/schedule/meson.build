plain_sources += files(
  'cost.c',
  'explain.c',
  'job.c',
  'plan.c',
  'schedule.c',
)
