op_sources = files(
  'control.c',
  'handle.c',
  'source.c',
  'variable.c',
)
