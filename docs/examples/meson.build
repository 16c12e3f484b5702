handles_example = executable('handles', 'handles.c', dependencies: libtensord)
subdir('mnist')
