plain_sources += files(
  'cost.c',
  'job.c',
  'plan.c',
  'schedule.c',
)
