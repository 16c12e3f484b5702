sharding_sources = [
  '__init__.py',
  'embedding.py',
  'fan_out.py',
  'hosts.py',
  'keys.py',
  'layout.py',
  'table.py',
]
python.install_sources(sharding_sources, pure: false, subdir: 'tensord/_sharding')

foreach source : sharding_sources
  configure_file(input: source, output: source, copy: true)
endforeach
