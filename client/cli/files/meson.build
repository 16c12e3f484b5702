libzip = dependency('libzip', version: '>=1.7')

files_sources = files(
  'failure.c', 'format.c', 'progress.c', 'summary.c',
  'put.c', 'reader.c', 'source.c',
  'index_read.c', 'npy_header.c', 'npy_read.c', 'npz_read.c', 'safetensors_read.c',
  'get.c', 'output.c',
  'npy_write.c', 'npz_write.c', 'safetensors_write.c')
