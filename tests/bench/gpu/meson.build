executable('chain-tensord', 'chain_tensord.c', dependencies: contender)
executable('mapping-tensord', 'mapping_tensord.c', dependencies: [contender, cuda_driver])
