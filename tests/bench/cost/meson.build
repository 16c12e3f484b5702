executable('handles-tensord', 'handles_tensord.c', dependencies: contender)
